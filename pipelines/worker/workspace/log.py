"""A job's log, with secrets masked. A long log keeps its first 32 MiB and its last 1 MiB."""

from pathlib import Path

from ..redaction import MaskedStream, job_redactor

MAX_HEAD_BYTES = 32 * 2**20
MAX_TAIL_BYTES = 2**20


class JobLog:
    """Writes the head as it arrives, so that it can be followed live, and the tail on `close`."""

    def __init__(self, path: Path, *, head_bytes: int = MAX_HEAD_BYTES, tail_bytes: int = MAX_TAIL_BYTES):
        self._file = path.open("ab", buffering=0)
        self._head_bytes = head_bytes
        self._tail_bytes = tail_bytes
        self._stream = MaskedStream(job_redactor())
        self._masked_bytes = 0
        self._masked_tail = bytearray()
        # The latest output, unmasked, so that masking cannot change a test's outcome.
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
        """Log a message from the worker itself, on a line of its own."""
        opening = "\n" if self._tail and not self._tail.endswith(b"\n") else ""
        self.write(f"{opening}[stagebot] {text}\n".encode(errors="replace"))

    def since(self, position: int) -> str:
        """Return the unmasked output after `position`, or at most its last 1 MiB."""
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
