"""A bare git repository on this machine that mirrors the commits of a GitHub repository.

Every fetched tip gets its own ref, `refs/kept/SHA`. So a force-push removes nothing, and branch names, which
can clash as paths, never become files here. A merge that the bot made is kept as `refs/merges/BASE-HEAD`.
"""

import base64
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.forges.base import ForgeError
from pipelines.git import Git, GitError, MergeConflict
from pipelines.inherited_locks import acquire
from pipelines.worker.printable import printable

log = logging.getLogger(__name__)

# The first fetch of a large repository is slow. A stalled fetch ends after 120 seconds, by `_SETTINGS`.
_TIMEOUT_SECONDS = 3600
_PROBE_SECONDS = 30
# Keeping the 50 newest tips keeps the next fetch small, and protects commits that a plan is reading.
_NEWEST_KEPT = 50
_COMMITS_IN_A_FETCH = 500
_SETTINGS = {
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
    # A credential helper could prompt someone, or supply their personal credentials.
    "credential.helper": "",
    # Nothing may write to the mirror once the lock is released.
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
}
# Other GIT_ variables could point git at another repository, or trace the credentials into a file.
_INHERITED_GIT_VARIABLES = (
    "GIT_SSL_",
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
# The rules of git-check-ref-format. In a refspec, such a name would mean something else.
_NOT_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^/|[/.]$|^$")


def fetch_into(
    mirror: Path, *, url: str, token: str, branch: str, number: str | None, check_all: bool = False
) -> str | None:
    """Fetch a branch and a pull request's head, and return the branch's tip, or None if it does not exist.

    Safe between threads and processes, and after any of them was killed. A damaged mirror is rebuilt.
    Checking every object takes minutes in a large one, so that is done only after a failure or on request.
    """
    with _locked(mirror, url, token, action=f"fetch {url} into {mirror}") as locked:
        try:
            if not check_all or locked.is_intact():
                return locked.fetch(branch, number)
        except _MissingRef:
            raise
        except ForgeError:
            if not _is_reachable(url, token) or locked.is_intact():
                raise
        log.warning("the mirror %s is damaged, and is being fetched again", mirror)
        return locked.rebuild(branch, number)


def keep_merge(mirror: Path, commit: str) -> None:
    """Give a merge commit a ref, so that git keeps it until `forget_commits` drops it."""
    with _locked(mirror, url=str(mirror), token="", action=f"keep a merge in {mirror}") as locked:
        locked.keep_merge(commit)


def forget_commits(mirror: Path, *, keep: Collection[str]) -> None:
    """Drop the refs of all but these commits and the newest. Git removes their objects in time."""
    if mirror.exists():
        with _locked(mirror, url=str(mirror), token="", action=f"tidy {mirror}") as locked:
            locked.forget(keep)


def try_fetching(url: str, *, token: str, seconds: int) -> None:
    """Raise `ForgeError` unless git can read the repository as a fetch would. Nothing is stored."""
    environment = _environment(url, token, _SETTINGS | {"http.lowSpeedTime": str(seconds)})
    try:
        # Run in `/`, so that the settings of a repository in the current folder do not apply.
        Git(Path(os.sep), environment=environment, timeout=seconds).run("ls-remote", "--", url, "HEAD")
    except (GitError, OSError, subprocess.TimeoutExpired) as error:
        raise _failure("ls-remote", url, token, str(error)) from None


def _is_reachable(url: str, token: str) -> bool:
    try:
        try_fetching(url, token=token, seconds=_PROBE_SECONDS)
    except ForgeError:
        return False
    return True


@contextmanager
def _locked(mirror: Path, url: str, token: str, *, action: str) -> Iterator["_LockedMirror"]:
    try:
        mirror.parent.mkdir(parents=True, exist_ok=True)
        with acquire(Path(f"{mirror}.lock")) as lock:
            yield _LockedMirror(mirror, lock.fileno(), url, token)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ForgeError(f"cannot {action}: {error}") from None


class _MissingRef(ForgeError):
    """A temporary error: the ref of a new pull request can lag behind its webhook."""

    def __init__(self, url: str, ref: str) -> None:
        super().__init__(f"{url} has no {ref}")
        self.ref = ref


class _LockedMirror:
    def __init__(self, path: Path, lock: int, url: str, token: str) -> None:
        self._path = path
        self._lock = lock
        self._url = url
        self._token = token
        environment = _environment(url, token, _SETTINGS)
        # A git that outlives a killed service keeps the lock, so the next service waits for it.
        self._git = Git(path.parent, environment=environment, timeout=_TIMEOUT_SECONDS, pass_fds=[lock])

    def fetch(self, branch: str, number: str | None) -> str | None:
        self._prepare()
        pull_refs = [] if number is None else [f"refs/pull/{number}/head"]
        if not _NOT_A_BRANCH.search(branch):
            try:
                tip, description = self._fetch_refs([f"refs/heads/{branch}", *pull_refs])[0]
            except _MissingRef as missing:
                if missing.ref in pull_refs:
                    raise
            else:
                # If the branch is missing, git also accepts a tag named refs/heads/BRANCH.
                return tip if description.startswith(f"branch '{branch}' of ") else None
        if pull_refs:
            self._fetch_refs(pull_refs)
        return None

    def is_intact(self) -> bool:
        try:
            self._run("fsck", "--no-dangling", "--no-progress")
        except ForgeError:
            return False
        return True

    def rebuild(self, branch: str, number: str | None) -> str | None:
        """Fetch a new mirror beside the damaged one, and swap them once it is complete."""
        new = _LockedMirror(Path(f"{self._path}.rebuilt"), self._lock, self._url, self._token)
        _remove(new._path)
        tip = new.fetch(branch, number)
        # Other pull requests' jobs may be waiting to check these out.
        new._fetch_available(self._ref_names("refs/kept"))
        for parents in self._ref_names("refs/merges"):
            with suppress(GitError, MergeConflict, ForgeError):
                new.keep_merge(Git(new._path).merge(*parents.split("-")))
        _remove(self._path)
        new._path.rename(self._path)
        return tip

    def keep_merge(self, commit: str) -> None:
        self._prepare()
        parents = self._run("rev-parse", f"{commit}^1", f"{commit}^2").split()
        self._run("update-ref", f"refs/merges/{'-'.join(parents)}", commit)

    def _ref_names(self, folder: str) -> list[str]:
        """Read the names of the refs without git, which may no longer open the mirror."""
        names = " ".join(f"{folder}/{ref.name}" for ref in self._path.glob(f"{folder}/*"))
        with suppress(OSError):
            names += " " + (self._path / "packed-refs").read_text("ascii", "replace")
        return sorted(set(re.findall(rf"{folder}/([0-9a-f]{{40,64}}(?:-[0-9a-f]{{40,64}})?)", names)))

    def _fetch_available(self, commits: list[str]) -> None:
        """Fetch the commits that GitHub still has. One missing commit fails a fetch, so bisect the list."""
        if 0 < len(commits) <= _COMMITS_IN_A_FETCH:
            with suppress(ForgeError):
                self._fetch_refs(commits)
                return
        if half := len(commits) // 2:
            self._fetch_available(commits[:half])
            self._fetch_available(commits[half:])

    def forget(self, keep: Collection[str]) -> None:
        self._prepare()
        listing = ("for-each-ref", "--sort=-committerdate", "--format=%(objectname) %(refname)")
        refs = [line.split() for line in self._run(*listing, "refs/kept", "refs/merges").splitlines()]
        if old := [ref for commit, ref in refs[_NEWEST_KEPT:] if commit not in keep]:
            self._run("update-ref", "--stdin", given="".join(f"delete {ref}\n" for ref in old))
            self._run("gc", "--auto", "--quiet")

    def _prepare(self) -> None:
        if not self._path.exists():
            # Create it under another name, so that a half-made mirror is never used.
            unfinished = Path(f"{self._path}.new")
            shutil.rmtree(unfinished, ignore_errors=True)
            self._run("init", "--quiet", "--bare", "--template=", folder=unfinished)
            unfinished.rename(self._path)
        # We hold the lock, so these were left by a git that was killed.
        for pattern in ("*.lock", "refs/*/*.lock", "objects/*.lock", "objects/pack/tmp_*"):
            for leftover in self._path.glob(pattern):
                leftover.unlink()

    def _fetch_refs(self, refs: list[str]) -> list[tuple[str, str]]:
        """Fetch the refs, and return each one's commit and its description in FETCH_HEAD."""
        self._run("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", self._url, *refs)
        lines = (self._path / "FETCH_HEAD").read_text("utf-8", "replace").rstrip("\n").split("\n")
        fetched = [(fields[0], fields[2]) for fields in (line.split("\t", 2) for line in lines)]
        tips = {commit for commit, _ in fetched}
        self._run("update-ref", "--stdin", given="".join(f"update refs/kept/{tip} {tip}\n" for tip in tips))
        # A fetch does not check the objects that it already has. Verify the history and the tips' files.
        self._run("rev-list", "--quiet", *tips)
        self._run("rev-list", "--quiet", "--no-walk", "--objects", "--verify-objects", *tips)
        return fetched

    def _run(self, *words: str, given: str = "", folder: Path | None = None) -> str:
        # Without GIT_DIR, git would skip a damaged mirror and use a repository further up.
        env = {"GIT_DIR": (folder or self._path).name}
        try:
            # For an object whose content does not match its name, rev-list prints an error and exits with 0.
            return self._git.run(*words, env=env, given=given, strict=words[0] == "rev-list")
        except GitError as error:
            if missing := re.search(r"^fatal: couldn't find remote ref (.+)", str(error), re.MULTILINE):
                raise _MissingRef(self._url, missing[1]) from None
            raise _failure(words[0], self._url, self._token, str(error)) from None


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _basic(token: str) -> str:
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


def _failure(command: str, url: str, token: str, message: str) -> ForgeError:
    for secret in (_basic(token), token) if token else ():
        message = message.replace(secret, "***")
    return ForgeError(f"git {command} failed for {url}: {printable(message)[-2000:]}")


def _environment(url: str, token: str, settings: Mapping[str, str]) -> dict[str, str]:
    """Return git's environment. Settings go here because any user can read a process's arguments."""
    if url.startswith(("https://", "http://")):
        settings = {**settings, f"http.{url}.extraHeader": f"Authorization: Basic {_basic(token)}"}
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_INHERITED_GIT_VARIABLES) or not name.startswith(("GIT_", "STAGEBOT_"))
    }
    environment |= {
        # A missing ref is recognized by git's English message.
        "LC_ALL": "C",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "GIT_ALLOW_PROTOCOL": "https:http:file",
        "GIT_CONFIG_COUNT": str(len(settings)),
    }
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment
