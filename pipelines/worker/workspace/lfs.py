"""Replaces Git LFS pointers with their content. Only a download needs the git-lfs program."""

import contextlib
import hashlib
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import InfrastructureError, JobError
from .git_commands import GitRunner, committed_settings, local_settings, options

# The pathspec of the files that .gitattributes gives to LFS. Any other file only looks like a pointer.
TRACKED = ":(attr:filter=lfs)"
MAX_POINTER_BYTES = 1024
# Makes git write and read pointers as they are, whether or not the machine has git-lfs.
WITHOUT_FILTER = options(
    "filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.clean=", "filter.lfs.required=false"
)

_POINTER = re.compile(rb"\s*version \S+\s+((?:ext-\S+ \S+\s+)*)oid sha256:([0-9a-f]{64})\s+size (\d+)\s*")
_READ_BYTES = 2**20


@dataclass(frozen=True)
class Pointer:
    oid: str
    size: int

    def stored_in(self, store: Path) -> Path:
        return store / "objects" / self.oid[:2] / self.oid[2:4] / self.oid

    def is_in(self, store: Path) -> bool:
        file = self.stored_in(store)
        return file.is_file() and file.stat().st_size == self.size


def parse_pointer(content: bytes, path: str) -> Pointer | None:
    if len(content) > MAX_POINTER_BYTES or not (match := _POINTER.fullmatch(content)):
        return None
    if match[1]:
        raise JobError(f"{path} is stored with a Git LFS extension, which stagebot does not support")
    return Pointer(match[2].decode(), int(match[3]))


def server_named_in(settings: Mapping[str, str]) -> str | None:
    """Return the LFS server's URL, if the settings name one apart from the repository's own."""
    return settings.get("lfs.url") or settings.get("remote.origin.lfsurl")


def download(
    git: GitRunner, pointers: Mapping[str, Pointer], store: Path, *, url: str, server: str | None = None
) -> None:
    """Download the content of the files, given by path, from `server` or else the repository at `url`."""
    missing = {
        pointer: path for path, pointer in pointers.items() if pointer.size and not pointer.is_in(store)
    }
    if not missing:
        return
    reason = "the server does not have it"
    if not shutil.which("git-lfs"):
        reason = "git-lfs is not installed"
    else:
        try:
            _fetch(git, missing, store, url=url, server=server)
        except InfrastructureError as error:
            reason = str(error)
    if absent := [path for pointer, path in missing.items() if not pointer.is_in(store)]:
        others = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        raise InfrastructureError(f"cannot get {absent[0]}{others} from Git LFS: {reason}")


def _fetch(
    git: GitRunner, pointers: Collection[Pointer], store: Path, *, url: str, server: str | None
) -> None:
    """Fetch through a commit of only these pointers, so that the real commit's .lfsconfig has no say."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for pointer in pointers:
            text = (
                f"version https://git-lfs.github.com/spec/v1\noid sha256:{pointer.oid}\nsize {pointer.size}\n"
            )
            (folder / pointer.oid).write_text(text)
        git.run(folder, "init", "--quiet", "--template=")
        git.run(folder, *WITHOUT_FILTER, "add", "--force", ".")
        identity = options("user.name=stagebot", "user.email=stagebot@localhost")
        git.run(folder, *identity, "commit", "--quiet", "--no-gpg-sign", "--message=Pointers")
        # A link, since an absolute `lfs.storage` would also be applied to a remote that is a folder.
        store.mkdir(exist_ok=True)
        (folder / ".git/lfs").symlink_to(store)
        settings = [
            "lfs.storage=lfs",
            f"remote.origin.url={url}",
            *([f"lfs.url={server}"] if server else []),
        ]
        git.run(folder, *options(*settings), "lfs", "fetch", "--include=", "--exclude=", "origin", "HEAD")


def replace_pointers(git: GitRunner, checkout: Path, *, source: str, origin: str) -> None:
    """Give every LFS file its content, from `source` if that is a folder and else by download, or raise."""
    pointers = _pointers_in(git, checkout)
    if not pointers:
        return
    settings = {}
    if (folder := Path(source)).is_dir():
        settings = local_settings(git, folder)
        pointers = _copy(pointers, _store_of(git, folder), checkout)
    # In a terminal, the working tree's remote has the files of the commits that were never checked out.
    remotes = [url for key, url in settings.items() if key.startswith("remote.") and key.endswith(".url")]
    url = settings.get("remote.origin.url") or next(iter(remotes), origin)
    server = server_named_in(committed_settings(git, checkout, "HEAD", ".lfsconfig") | settings)
    with tempfile.TemporaryDirectory(dir=checkout / ".git") as scratch:
        download(git, pointers, Path(scratch), url=url, server=server)
        if damaged := _copy(pointers, Path(scratch), checkout):
            raise InfrastructureError(f"the Git LFS content of {min(damaged)} is damaged")
    # Forget the pointers' sizes, so that `git status` compares the content through the LFS filter.
    git.run(checkout, "read-tree", "HEAD")
    if shutil.which("git-lfs"):
        git.run(checkout, "lfs", "install", "--local", "--skip-repo")


def _store_of(git: GitRunner, repository: Path) -> Path:
    git_folder = git.run(repository, "rev-parse", "--git-common-dir").removesuffix("\n")
    named = git.run(repository, "config", "--type=path", "--default=lfs", "lfs.storage").removesuffix("\n")
    return repository / git_folder / named


def _pointers_in(git: GitRunner, checkout: Path) -> dict[str, Pointer]:
    found = {}
    for path in git.run(checkout, "ls-files", "-z", "--", TRACKED).split("\0")[:-1]:
        file = checkout / path
        is_small = file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_POINTER_BYTES
        if is_small and (pointer := parse_pointer(file.read_bytes(), path)):
            found[path] = pointer
    return found


def _copy(pointers: Mapping[str, Pointer], store: Path, checkout: Path) -> dict[str, Pointer]:
    """Copy content over the files, and return those whose content the store lacks or has damaged."""
    left = {}
    for path, pointer in pointers.items():
        digest = hashlib.sha256()
        # A copy and not a link, since a test may write to the file.
        with (
            (checkout / path).open("wb") as target,
            contextlib.suppress(FileNotFoundError),
            pointer.stored_in(store).open("rb") as content,
        ):
            while chunk := content.read(_READ_BYTES):
                digest.update(chunk)
                target.write(chunk)
        if digest.hexdigest() != pointer.oid:
            left[path] = pointer
    return left
