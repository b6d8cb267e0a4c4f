"""Reads a job's output. A pull request's code could write there, so nothing in it is trusted."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from pipelines.worker.redaction import Redactor

CHUNK_BYTES = 2**20
# Git tells binary files from text by the same sample.
_SAMPLE_BYTES = 8_000
# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class JobFile:
    """A plain file inside a job's folder, as long as it was when it was opened, with its secrets masked."""

    def __init__(self, folder: Path, name: str, redactor: Redactor, *, growing: bool = False) -> None:
        """Raise `OSError` if there is no such file, or if the way to it leads through a link."""
        self._file = os.fdopen(_open(folder, name), "rb", buffering=0)
        self._redactor = redactor
        self._stored = self.size = os.fstat(self._file.fileno()).st_size
        if growing:
            self.size -= redactor.unsettled(self._raw(max(0, self.size - redactor.margin), self.size))

    @property
    def binary(self) -> bool:
        return b"\0" in self._raw(0, _SAMPLE_BYTES)

    def read(self, start: int, end: int) -> bytes:
        """Give a range. A secret that its edge cuts is masked too."""
        first = max(0, start - self._redactor.margin)
        data = self._redactor.mask(self._raw(first, min(end + self._redactor.margin, self._stored)))
        return data[start - first : end - first]

    def chunks(self, *, masked: bool = True) -> Iterator[bytes]:
        """Give the whole file, and close it."""
        with self:
            for start in range(0, self.size, CHUNK_BYTES):
                yield (self.read if masked else self._raw)(start, min(start + CHUNK_BYTES, self.size))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()

    def _raw(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start)


def _open(folder: Path, name: str) -> int:
    """Open each step from the one before, so that swapping in a link after a check gains nothing."""
    parts = name.split("/")
    if {"", ".", ".."} & {*parts}:
        raise FileNotFoundError(name)
    with ExitStack() as opened:
        descriptor = None
        for part in (str(folder), *parts):
            descriptor = os.open(part, _FLAGS, dir_fd=descriptor)
            opened.callback(os.close, descriptor)
        assert descriptor is not None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise FileNotFoundError(name)
        return os.dup(descriptor)
