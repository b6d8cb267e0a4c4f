"""Where a catalog is read from."""

from collections.abc import Sequence
from typing import Protocol


class Files(Protocol):
    """A repository's files at one moment. Paths use `/` and start at its root."""

    def read(self, path: str, *, limit: int) -> bytes | None:
        """Give the file's first `limit` bytes, or None where there is no such file."""

    def under(self, folder: str) -> Sequence[str]:
        """List the files at any depth below the folder, sorted; "" lists them all."""
