"""Git-ignored files and interpreters that a local job takes from the user's working tree.

The service's repositories are bare, so its jobs borrow nothing.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import JobError
from .interpreters import InterpreterError, query_interpreter

# An editable install is either a folder on the search path, or an import finder with a MAPPING.
_IMPORT_ROOTS = """
import json, os, sys
tables = [getattr(module, "MAPPING", {}) for name, module in list(sys.modules.items()) if "editable" in name]
packages = [os.path.dirname(p) for table in tables for n, p in table.items() if os.path.basename(p) == n]
print(json.dumps([os.path.realpath(place) for place in sys.path + packages if os.path.isabs(place)]))
"""
_READ_BYTES = 2**20

# Runs git in the working tree: `Git.run` in the bot, or `JobGit.run` in a job.
RunGit = Callable[..., str]


def is_working_tree(repository: Path) -> bool:
    return repository.is_absolute() and os.path.lexists(repository / ".git")


def borrowed_python(repository: Path, python: str | None) -> str | None:
    """Find a relative interpreter, such as `.venv/bin/python`, in the working tree."""
    found = python and is_working_tree(repository) and os.access(repository / python, os.X_OK)
    return str(repository / python) if found and python else None


def borrowed_files(run_git: RunGit, repository: Path, patterns: Sequence[str]) -> list[str]:
    """List the working tree's git-ignored files that match the patterns or are in a matching folder."""
    if not is_working_tree(repository):
        return []
    matches = (match for pattern in patterns for match in repository.glob(pattern))
    files = (file for match in matches for file in (match.rglob("*") if match.is_dir() else [match]))
    paths = {file.relative_to(repository) for file in files if file.is_file()}
    names = {path.as_posix() for path in paths if {".git", "__pycache__"}.isdisjoint(path.parts)}
    if not names:
        return []
    # Other files belong to the change. Lending them to the merge base would shift the blame.
    not_ignored = run_git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted(names.difference(not_ignored.split("\0")))


def editable_roots(repository: Path, python: Path, checkout: Path) -> list[Path]:
    """Return the checkout's copies of the working tree folders that `python` imports from."""
    try:
        places = [Path(place) for place in query_interpreter(python, _IMPORT_ROOTS)]
    except InterpreterError:
        # The set-up may create it later. If not, the command that needs it reports the error.
        return []
    tree = repository.resolve()
    copies = (checkout / place.relative_to(tree) for place in places if place.is_relative_to(tree))
    return [copy for copy in copies if copy.is_dir() and copy.name != "site-packages"]


def borrowed_digest(run_git: RunGit, repository: Path, patterns: Sequence[str]) -> str:
    """Digest the borrowed files' paths, modes and contents; "" if there are none."""
    return _digest(repository, borrowed_files(run_git, repository, patterns))


def _digest(repository: Path, names: Sequence[str]) -> str:
    rows = [(name, os.access(repository / name, os.X_OK), _content(repository / name)) for name in names]
    return hashlib.sha256(repr(rows).encode()).hexdigest() if rows else ""


def _content(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while chunk := file.read(_READ_BYTES):
                digest.update(chunk)
    except OSError:
        # The job cannot read it either, and will report that.
        return ""
    return digest.hexdigest()


def copy_borrowed(
    run_git: RunGit, repository: Path, patterns: Sequence[str], checkout: Path, *, digest: str | None
) -> list[str]:
    """Copy the borrowed files that the commit lacks into its checkout, and return their names.

    Raise JobError unless they still have `digest`, since the job's results are stored under that digest.
    """
    offered = borrowed_files(run_git, repository, patterns)
    names = [name for name in offered if not os.path.lexists(checkout / name)]
    for name in names:
        target = checkout / name
        if not target.parent.resolve().is_relative_to(checkout):
            raise JobError(f"{name} cannot be borrowed: a link of the commit leads it out of the checkout")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / name, target)
        except OSError as error:
            raise JobError(f"{name} cannot be borrowed: {error.strerror}") from error
    # Check after copying, so that a change during the copy is noticed too.
    if digest is not None and digest != _digest(repository, offered):
        raise JobError("the borrowed files have changed since the run began: run it again")
    return names
