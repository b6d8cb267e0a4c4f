"""Gives jobs a cache of compiled kernels that is shared only between equal sources.

Triton's and Inductor's own keys miss some of what a kernel depends on, such as a constant of another module.
With one cache for all commits, a broken kernel could pass on the compiled copy of a sound one.
"""

import contextlib
import functools
import hashlib
import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from ..protocol.spec_and_report import JobSpec
from .folder import remove

KEPT_CACHES = 20
# A running job touches its cache every minute, so one that has been idle for an hour is not in use.
_IDLE_SECONDS = 3600
# Documents, test lists and waivers.
_NOT_SOURCE = re.compile(rb"\.(md|rst)$|[\t/]test_lists/(test-db/.*\.ya?ml|waives\.txt)$")


def cache_folder(root: Path, spec: JobSpec, software: Sequence[str]) -> str:
    """Return the job's cache in `root`, or "" if its commit cannot be read. `software` lists its packages."""
    try:
        sources = _sources_digest(spec.local_repository, spec.commit)
    except (OSError, subprocess.SubprocessError):
        return ""
    # The set-up, the command and the builds can all generate sources.
    generated = (spec.setup, spec.run, spec.needs, spec.borrowed_digest, sorted(spec.env.items()))
    machine = (spec.python, spec.image, spec.mounts, spec.sandboxed, list(software))
    # Another repository's job has other authors, even if its files are the same.
    repository = spec.clone_url or spec.local_repository
    folder = root / hashlib.sha256(repr((repository, sources, generated, machine)).encode()).hexdigest()[:32]
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    return str(folder)


def prune_caches(root: Path) -> None:
    """Remove the idle caches, except for the 20 that were used last."""
    used = {}
    for folder in root.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            used[folder] = folder.stat().st_ctime
    for folder in sorted(used, key=used.__getitem__)[:-KEPT_CACHES]:
        if used[folder] < time.time() - _IDLE_SECONDS:
            remove(folder)


@functools.lru_cache(maxsize=64)
def _sources_digest(repository: str, commit: str) -> str:
    listing = subprocess.run(
        ["git", "ls-tree", "-r", "-z", "--full-tree", "--end-of-options", commit],
        cwd=repository,
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        capture_output=True,
        check=True,
    ).stdout
    rows = (row for row in listing.split(b"\0") if not _NOT_SOURCE.search(row))
    return hashlib.sha256(b"\0".join(rows)).hexdigest()
