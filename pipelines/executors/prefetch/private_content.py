"""Fetches a commit's submodules and LFS files into the bare repository that its job will check out.

A commit chooses the URLs in its .gitmodules and .lfsconfig. So only repositories on the same host that the
base branch uses too are fetched here. The job fetches any other itself, without a credential.
"""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pipelines.executors.prefetch.credential_git import CredentialGit, Login
from pipelines.executors.prefetch.lfs_pointers import pointers_of
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace import lfs
from pipelines.worker.workspace.git_commands import committed_settings, fetch_without_history, init
from pipelines.worker.workspace.submodules import (
    PREFETCHED_FOLDER,
    Submodule,
    declared_urls,
    on_same_host,
    submodules_of,
)

_LFS_FOLDER = "lfs"


class PrivateContent:
    """`source` is the bare repository, and `url` its origin. `login_for` gives a repository's credential.

    `trusted_commit` is the base branch's tip. Without one, only the repository itself is fetched from.
    """

    def __init__(
        self, source: Path, url: str, *, trusted_commit: str | None, login_for: Callable[[str], Login | None]
    ):
        self._source = source
        self._url = url
        self._login_for = login_for
        self._git = CredentialGit(url, None)
        self._allowed = {(on_same_host(url, url) or url).lower(): url}
        # It is read only as far as needed, since it fetches the base's submodules to find nested ones.
        self._used_by_base = self._used_by_base_tip(trusted_commit) if trusted_commit else iter(())

    def fetch(self, commit: str) -> None:
        """Raise JobError if something that a credential should reach cannot be fetched."""
        self._fetch_all(self._source, commit, self._url)

    def _fetch_all(self, repository: Path, commit: str, url: str) -> None:
        self._fetch_lfs(repository, commit, url)
        for submodule in submodules_of(self._git, repository, commit):
            if allowed := self._if_allowed(on_same_host(submodule.url, url)):
                try:
                    self._fetch_all(self._fetch_submodule(submodule, allowed), submodule.commit, allowed)
                except InfrastructureError as error:
                    raise InfrastructureError(f"the submodule {submodule.path}: {error}") from error

    def _fetch_lfs(self, repository: Path, commit: str, url: str) -> None:
        store, pointers = repository / _LFS_FOLDER, pointers_of(self._git, repository, commit)
        missing = {path: pointer for path, pointer in pointers.items() if not _mark_used(pointer, store)}
        if missing and (allowed := self._if_allowed(self._lfs_repository(repository, commit, url))):
            lfs.download(self._git_for(allowed), missing, store, url=allowed)

    def _fetch_submodule(self, submodule: Submodule, url: str) -> Path:
        folder = submodule.prefetched_in(self._source)
        if not folder.exists():
            folder.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                draft = Path(scratch, "draft")
                init(self._git, draft, submodule.commit, "--bare")
                fetch_without_history(self._git_for(url), draft, url, submodule.commit)
                # This fails if another thread or process has fetched it meanwhile.
                with contextlib.suppress(OSError):
                    draft.rename(folder)
        os.utime(folder)
        return folder

    def _git_for(self, url: str) -> CredentialGit:
        return CredentialGit(self._url, self._login_for(url))

    def _if_allowed(self, url: str | None) -> str | None:
        """Return the base's own spelling of the URL, or None if the base does not use that repository."""
        if url is None:
            return None
        while url.lower() not in self._allowed and (used := next(self._used_by_base, None)):
            self._allowed.setdefault(used.lower(), used)
        return self._allowed.get(url.lower())

    def _used_by_base_tip(self, tip: str) -> Iterator[str]:
        repository = self._source
        if not self._git.run(repository, "cat-file", "-t", tip, check=False):
            # A Jenkins agent has only the commit under test. Fetch elsewhere, or a mirror would turn shallow.
            repository = self._fetch_submodule(
                Submodule(name="", path="", url=self._url, commit=tip), self._url
            )
        yield from self._used_by(repository, tip, self._url)

    def _used_by(self, repository: Path, commit: str, url: str) -> Iterator[str]:
        """Yield the repositories on this host that a commit names, and then those that its submodules do."""
        named = [on_same_host(declared, url) for declared in declared_urls(self._git, repository, commit)]
        yield from filter(None, [*named, self._lfs_repository(repository, commit, url)])
        for submodule in submodules_of(self._git, repository, commit):
            # The change may be the one that replaces a submodule that is gone.
            with contextlib.suppress(InfrastructureError):
                if own := on_same_host(submodule.url, url):
                    yield from self._used_by(self._fetch_submodule(submodule, own), submodule.commit, own)

    def _lfs_repository(self, repository: Path, commit: str, url: str) -> str | None:
        """Return the repository on this host that holds a commit's LFS files, or None if none does."""
        server = lfs.server_named_in(committed_settings(self._git, repository, commit, ".lfsconfig"))
        return on_same_host(server.rstrip("/").removesuffix("/info/lfs") if server else url, url)


def remove_unused(source: Path, *, seconds: float) -> None:
    """Remove the submodules and LFS files that no job has needed for `seconds`."""
    cutoff = time.time() - seconds
    for folder in source.glob(f"{PREFETCHED_FOLDER}/*"):
        if folder.stat().st_mtime < cutoff:
            # Rename it first, so that a half-removed repository is never used.
            shutil.rmtree(folder.rename(folder.with_suffix(".old")))
    for file in source.glob(f"{_LFS_FOLDER}/objects/*/*/*"):
        if file.stat().st_mtime < cutoff:
            file.unlink()


def _mark_used(pointer: lfs.Pointer, store: Path) -> bool:
    """Return whether the store has the content, and keep `remove_unused` from removing it."""
    if found := pointer.is_in(store):
        os.utime(pointer.stored_in(store))
    return found
