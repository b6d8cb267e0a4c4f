"""A job's log, which holds no secret, and keeps its beginning and its end however much is written."""

from pathlib import Path

from ..redaction import MaskedStream, job_redactor

MAX_HEAD_BYTES = 32 * 2**20
MAX_TAIL_BYTES = 2**20


class JobLog:
    """The beginning is written as it comes, so that it can be followed; the end is added on closing."""

    def __init__(self, path: Path, *, head_bytes: int = MAX_HEAD_BYTES, tail_bytes: int = MAX_TAIL_BYTES):
        self._file = path.open("ab", buffering=0)
        self._head_bytes = head_bytes
        self._tail_bytes = tail_bytes
        self._stream = MaskedStream(job_redactor())
        self._masked_bytes = 0
        self._masked_tail = bytearray()
        # The latest output as it was given, so that no verdict depends on what is secret.
        self._tail = bytearray()
        # The number of bytes given so far, kept or not.
        self.position = 0

    def write(self, data: bytes) -> None:
        if data:
            self.position += len(data)
            self._tail += data
            del self._tail[: -self._tail_bytes]
            self._keep(self._stream.feed(data))

    def say(self, text: str) -> None:
        """Add the worker's own words, on a line of their own."""
        opening = "\n" if self._tail and not self._tail.endswith(b"\n") else ""
        self.write(f"{opening}[stagebot] {text}\n".encode(errors="replace"))

    def since(self, position: int) -> str:
        """Give what was written after `position`, unmasked, or as much of its end as is held."""
        return _last(self._tail, self.position - position).decode(errors="replace")

    def close(self) -> None:
        self._keep(self._stream.feed(b"", final=True))
        unwritten = self._masked_bytes - self._head_bytes
        if unwritten > self._tail_bytes:
            self._file.write(
                f"\n[stagebot] {unwritten - self._tail_bytes} bytes are left out here\n".encode()
            )
        self._file.write(_last(self._masked_tail, unwritten))
        self._file.close()

    def _keep(self, masked: bytes) -> None:
        if self._masked_bytes < self._head_bytes:
            self._file.write(masked[: self._head_bytes - self._masked_bytes])
        self._masked_bytes += len(masked)
        self._masked_tail += masked
        del self._masked_tail[: -self._tail_bytes]


def _last(data: bytearray, count: int) -> bytearray:
    return data[-count:] if count > 0 else bytearray()
