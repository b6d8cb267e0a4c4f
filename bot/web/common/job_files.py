"""Reads files in a job's output folder. A pull request's code can write there, so nothing is trusted."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from pipelines.worker.redaction import Redactor

CHUNK_BYTES = 2**20
# Git tells binary files from text by the same sample.
_SAMPLE_BYTES = 8_000
# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class JobFile:
    """A regular file in a job's folder, with secrets masked. Bytes appended after opening are not read."""

    def __init__(self, folder: Path, name: str, redactor: Redactor, *, growing: bool = False) -> None:
        """Raise `OSError` if there is no such file, or if any part of its path is a symbolic link."""
        self._file = os.fdopen(_open(folder, name), "rb", buffering=0)
        self._redactor = redactor
        self._stored = self.size = os.fstat(self._file.fileno()).st_size
        if growing:
            # Hold back the last bytes if they could be the start of a secret.
            self.size -= redactor.unsettled(self._raw(max(0, self.size - redactor.margin), self.size))

    @property
    def binary(self) -> bool:
        return b"\0" in self._raw(0, _SAMPLE_BYTES)

    def read(self, start: int, end: int) -> bytes:
        """Return a range of bytes. A secret that lies only partly inside the range is masked too."""
        first = max(0, start - self._redactor.margin)
        data = self._redactor.mask(self._raw(first, min(end + self._redactor.margin, self._stored)))
        return data[start - first : end - first]

    def chunks(self, *, masked: bool = True) -> Iterator[bytes]:
        """Yield the whole file, and close it."""
        with self:
            for start in range(0, self.size, CHUNK_BYTES):
                yield (self.read if masked else self._raw)(start, min(start + CHUNK_BYTES, self.size))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _raw(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start)


def _open(folder: Path, name: str) -> int:
    """Open each part of the path relative to the one before, so that none can be swapped for a link."""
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
