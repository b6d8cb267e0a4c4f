"""What a job takes from the working tree that it was started in, since no commit holds it.

The service's repositories are bare, so its jobs borrow nothing.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from .errors import JobError


def is_working_tree(repository: Path) -> bool:
    return repository.is_absolute() and os.path.lexists(repository / ".git")


def borrowed_python(repository: Path, python: str | None) -> str | None:
    """Find a relative interpreter, such as `.venv/bin/python`, in the working tree."""
    found = python and is_working_tree(repository) and os.access(repository / python, os.X_OK)
    return str(repository / python) if found and python else None


def borrowed_files(repository: Path, patterns: Sequence[str]) -> list[str]:
    """Name the working tree's files that the patterns match, a folder standing for all in it."""
    if not is_working_tree(repository):
        return []
    matches = (match for pattern in patterns for match in repository.glob(pattern))
    files = (file for match in matches for file in (match.rglob("*") if match.is_dir() else [match]))
    names = {file.relative_to(repository) for file in files if file.is_file()}
    return sorted(name.as_posix() for name in names if {".git", "__pycache__"}.isdisjoint(name.parts))


def borrowed_digest(repository: Path, patterns: Sequence[str]) -> str:
    """Digest the borrowed files' paths, modes and contents; "" if there are none."""
    rows = []
    for name in borrowed_files(repository, patterns):
        try:
            with (repository / name).open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            # The job cannot read it either, and will say so.
            content = ""
        rows.append((name, os.access(repository / name, os.X_OK), content))
    return hashlib.sha256(repr(rows).encode()).hexdigest() if rows else ""


def copy_borrowed(repository: Path, patterns: Sequence[str], checkout: Path) -> list[str]:
    """Copy the borrowed files that the commit lacks into its checkout, and name them."""
    names = [name for name in borrowed_files(repository, patterns) if not os.path.lexists(checkout / name)]
    for name in names:
        target = checkout / name
        if not target.parent.resolve().is_relative_to(checkout):
            raise JobError(f"{name} cannot be borrowed: a link of the commit leads it out of the checkout")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / name, target)
        except OSError as error:
            raise JobError(f"{name} cannot be borrowed: {error.strerror}") from error
    return names
