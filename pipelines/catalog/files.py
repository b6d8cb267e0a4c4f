"""The interface through which a catalog is read, from a commit or from a working tree."""

from collections.abc import Sequence
from typing import Protocol


class Files(Protocol):
    """A snapshot of a repository's files. Paths use `/` and are relative to its root."""

    def read(self, path: str, *, limit: int) -> bytes | None:
        """Return the file's first `limit` bytes, or None where there is no such file."""

    def under(self, folder: str) -> Sequence[str]:
        """List the files at any depth below the folder, sorted; "" lists them all."""
