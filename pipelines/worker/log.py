"""A job's log, which keeps its beginning and its end however much is written."""

from pathlib import Path

MAX_HEAD_BYTES = 32 * 2**20
MAX_TAIL_BYTES = 2**20


class JobLog:
    """The beginning is written as it comes, so that it can be followed; the end is added on closing."""

    def __init__(self, path: Path, *, head_bytes: int = MAX_HEAD_BYTES, tail_bytes: int = MAX_TAIL_BYTES):
        self._file = path.open("ab", buffering=0)
        self._head_bytes = head_bytes
        self._tail_bytes = tail_bytes
        self._tail = bytearray()
        # The number of bytes given so far, kept or not.
        self.position = 0

    def write(self, data: bytes) -> None:
        if self.position < self._head_bytes:
            self._file.write(data[: self._head_bytes - self.position])
        self.position += len(data)
        self._tail += data
        del self._tail[: -self._tail_bytes]

    def say(self, text: str) -> None:
        """Add the worker's own words, on a line of their own."""
        opening = "\n" if self._tail and not self._tail.endswith(b"\n") else ""
        self.write(f"{opening}[stagebot] {text}\n".encode(errors="replace"))

    def since(self, position: int) -> str:
        """Give what was written after `position`, or as much of its end as is held."""
        return self._last(self.position - position).decode(errors="replace")

    def close(self) -> None:
        unwritten = self.position - self._head_bytes
        if unwritten > self._tail_bytes:
            self._file.write(
                f"\n[stagebot] {unwritten - self._tail_bytes} bytes are left out here\n".encode()
            )
        self._file.write(self._last(unwritten))
        self._file.close()

    def _last(self, count: int) -> bytearray:
        return self._tail[-count:] if count > 0 else bytearray()
