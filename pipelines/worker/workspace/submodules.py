"""Lists a commit's submodules, and tells which of them are on the repository's own host."""

import hashlib
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from .git_commands import GitRunner, committed_settings

# The folder of a source repository that holds the submodules which were fetched for its jobs.
PREFETCHED_FOLDER = "submodules"

_GITLINK_MODE = "160000"
_HOST = r"(?:[^/@]*@)?(?P<host>[\w.-]+|\[[0-9a-f:.]+\])"
_URL = re.compile(rf"(?P<scheme>https?|ssh|git)://{_HOST}(?::(?P<port>\d+))?/(?P<path>.*)", re.ASCII | re.I)
_SCP_URL = re.compile(rf"{_HOST}:/?(?P<path>.*)", re.ASCII | re.I)
# No escapes and no `..`, so that a server cannot read it as the name of another repository.
_PLAIN_PATH = re.compile(r"(?!(?:.*/)?\.\.?(?:/|$))[\w.-]+(?:/[\w.-]+)*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Submodule:
    name: str
    path: str
    # As .gitmodules has it, so it may be relative.
    url: str
    commit: str

    def prefetched_in(self, source: Path) -> Path:
        """The URL is part of the name, so that a wrong one cannot pass on an earlier download."""
        digest = hashlib.sha256(os.fsencode(self.url)).hexdigest()[:16]
        return source / PREFETCHED_FOLDER / f"{self.commit}-{digest}"


def declared_urls(git: GitRunner, repository: Path, commit: str) -> list[str]:
    declared = committed_settings(git, repository, commit, ".gitmodules")
    return [url for key, url in declared.items() if key.endswith(".url")]


def submodules_of(git: GitRunner, repository: Path, commit: str) -> list[Submodule]:
    """Return the submodules that `git submodule update --init` would check out."""
    declared = committed_settings(git, repository, commit, ".gitmodules")
    names = {path: key.removesuffix(".path") for key, path in declared.items() if key.endswith(".path")}
    if not names:
        return []
    rows = (row.partition("\t") for row in git.run(repository, "ls-tree", "-r", "-z", commit).split("\0"))
    return [
        Submodule(
            name=names[path], path=path, url=declared.get(f"{names[path]}.url", ""), commit=fields.split()[2]
        )
        for fields, _, path in rows
        if fields.startswith(_GITLINK_MODE)
        and path in names
        and declared.get(f"{names[path]}.update") != "none"
    ]


def on_same_host(url: str, origin: str) -> str | None:
    """Return a repository's URL in the form that `origin` has, or None if it is on another host.

    `url` may be relative to `origin`, or name the host's SSH server.
    """
    relative = url.startswith(("./", "../"))
    if origin.startswith(("/", "file:///")):
        # The repository is a folder, so its host is this machine.
        path = (posixpath.join(origin, url) if relative else url).removeprefix("file://")
        return posixpath.normpath(path) if path.startswith("/") else None
    scheme, _, rest = origin.partition("://")
    if relative:
        url = f"{scheme}://{posixpath.normpath(f'{rest}/{url}')}"
    own, other = _URL.fullmatch(origin), _URL.fullmatch(url) or _SCP_URL.fullmatch(url)
    if not own or not other or own["host"].lower() != other["host"].lower():
        return None
    if url.lower().startswith(("http://", "https://")) and other["port"] != own["port"]:
        return None
    path = other["path"].rstrip("/").removesuffix(".git")
    return f"{origin[: own.start('path')]}{path}.git" if _PLAIN_PATH.fullmatch(path) else None
