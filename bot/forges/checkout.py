"""A local checkout as a forge: its branch is the pull request, and its working tree is the head."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from bot.forges.base import FetchedRepository, PullRequest
from pipelines.catalog.load import STAGE_TABLE
from pipelines.errors import InputError
from pipelines.git import Git, GitError, bot_identity
from pipelines.worker.protocol.junit_writer import is_report
from pipelines.worker.workspace.folder import is_environment

# With a fixed author and date, the same files on the same HEAD always get the same commit hash.
_SNAPSHOT_IDENTITY = bot_identity(946684800)


@dataclass(frozen=True, kw_only=True)
class CheckoutForge:
    """A snapshot of the checkout. Nothing is posted to it, since the terminal prints the replies itself."""

    root: Path
    # The path of the common git directory, so that all worktrees of a repository share their results.
    repository: str
    branch: str
    head: str
    base_branch: str
    base_tip: str | None
    user: str
    # Submodules with uncommitted changes. `head` lacks those changes, since it records only their commits.
    dirty_submodules: tuple[str, ...]

    @property
    def on_base(self) -> bool:
        return self.branch == self.base_branch

    def pull_request(self, repository: str, number: str) -> PullRequest:
        return PullRequest(
            repository=self.repository,
            number=self.branch,
            head=self.head,
            base_branch=self.base_branch,
            author=self.user,
            updated_at=datetime.now(UTC),
        )

    def can_write(self, repository: str, login: str) -> bool:
        return True

    def fetch(self, repository: str, *, branch: str, number: str | None = None) -> FetchedRepository:
        return FetchedRepository(path=self.root, clone_url=str(self.root), branch_tip=self.base_tip)


def open_checkout(folder: Path, *, base: str | None, exclude: Sequence[Path] = ()) -> CheckoutForge:
    """Snapshot the checkout that contains `folder`. `exclude` lists stagebot's own output paths."""
    try:
        top = Git(folder).run("rev-parse", "--show-toplevel")
    except FileNotFoundError:
        raise InputError("git is not installed, and stagebot needs it") from None
    except GitError as error:
        if not any(os.path.lexists(place / ".git") for place in (folder, *folder.parents)):
            then = "" if (folder / STAGE_TABLE).exists() else ", then `stagebot init`"
            raise InputError(f"{folder} is not in a git checkout; run `git init` there{then}") from None
        raise InputError(f"{folder} is not in a git checkout that can be read: {error}") from None
    git = Git(Path(top))
    committed = git.resolve("HEAD")
    named = git.ask("symbolic-ref", "--quiet", "HEAD")
    # Each detached commit counts as its own branch, so that unrelated commits do not share a gate.
    branch = named.removeprefix("refs/heads/") if named else f"detached at {committed}"
    base_branch, base_tip = _find_base(git, base) or (branch, committed)
    head, dirty_submodules = _snapshot(git, committed, exclude)
    return CheckoutForge(
        root=git.path,
        repository=str((git.path / git.run("rev-parse", "--git-common-dir")).resolve()),
        branch=branch,
        head=head,
        base_branch=base_branch,
        base_tip=base_tip,
        user=git.ask("config", "user.name") or "the terminal's user",
        dirty_submodules=dirty_submodules,
    )


def _find_base(git: Git, named: str | None) -> tuple[str, str] | None:
    """Return the base branch's name and tip: those of `--base`, or of the first candidate that exists."""
    for reference in [named] if named else _base_candidates(git):
        if tip := git.resolve(reference):
            full = (
                git.ask("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", reference) or tip
            )
            if full.startswith("refs/remotes/"):
                return full.split("/", 3)[3], tip
            return full.removeprefix("refs/heads/"), tip
    if named:
        raise InputError(f"--base {named}: there is no such branch or commit")
    return None


def _base_candidates(git: Git) -> Iterator[str]:
    yield "refs/remotes/origin/HEAD"
    yield from (f"refs/heads/{name}" for name in ("main", "master", "trunk", "develop"))
    # With no origin/HEAD and none of the usual names, use the first branch in the reflog.
    moves = git.ask("log", "--walk-reflogs", "--format=%gs", "HEAD", "--") or ""
    if left := re.findall(r"^checkout: moving from (\S+) to ", moves, re.MULTILINE):
        yield f"refs/heads/{left[-1]}"


def _snapshot(git: Git, parent: str | None, exclude: Sequence[Path]) -> tuple[str, tuple[str, ...]]:
    """Make a commit of the working tree without touching the index, HEAD or any branch.

    Return the commit, and the submodules that have uncommitted changes.
    """
    index = git.path / git.run("rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        if index.exists():
            # Copying the index saves rehashing unchanged files. Git needs its mtime to spot racy edits.
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        try:
            git.run("add", "--update", env=env)
            if new := "".join(f"{path}\0" for path in _new_files(git, env, exclude)):
                git.run("update-index", "--add", "--replace", "--remove", "-z", "--stdin", env=env, given=new)
        except GitError as error:
            raise InputError(f"the working tree cannot be read: {error}") from None
        tree = git.run("write-tree", env=env)
        dirty = _dirty_submodules(git, env)
    if parent is not None and tree == git.run("rev-parse", f"{parent}^{{tree}}"):
        return parent, dirty
    parents = ["-p", parent] if parent else []
    commit = git.run(
        "commit-tree", "--no-gpg-sign", *parents, "-m", "Working tree", tree, env=_SNAPSHOT_IDENTITY
    )
    return commit, dirty


def _new_files(git: Git, env: Mapping[str, str], exclude: Sequence[Path]) -> list[str]:
    """List the untracked files, except bytecode, virtual environments, JUnit reports and `exclude`."""
    listing = git.run("ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__/", env=env)
    paths = listing.split("\0")[:-1]
    programs = (path.removesuffix("bin/python") for path in paths if path.endswith("/bin/python"))
    environments = [folder for folder in programs if is_environment(git.path / folder)]
    ours = (os.path.relpath(path.resolve(), git.path) for path in exclude)
    unwanted = (*environments, *(f"{path}/" for path in ours))
    return [
        path
        for path in paths
        # A trailing slash marks a nested repository, which jobs do not get.
        if not path.endswith("/") and not f"{path}/".startswith(unwanted) and not is_report(git.path / path)
    ]


def _dirty_submodules(git: Git, env: Mapping[str, str]) -> tuple[str, ...]:
    # Only paths in .gitmodules count. Jobs do not get other nested repositories at all.
    settings = git.ask("config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$") or ""
    declared = {row.partition("\n")[2] for row in settings.split("\0")[:-1]}
    if not declared:
        return ()
    # Without optional locks, git leaves the submodules' own indexes alone.
    no_locks = {**env, "GIT_OPTIONAL_LOCKS": "0"}
    differing = git.run("diff-files", "-z", "--name-only", "--ignore-submodules=none", env=no_locks)
    return tuple(path for path in differing.split("\0") if path in declared and _is_dirty(git.path / path))


def _is_dirty(submodule: Path) -> bool:
    """Return whether it has uncommitted changes, ignoring the bytecode that importing it leaves behind."""
    options = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none")
    return Git(submodule).ask("--no-optional-locks", *options, "--", ":(exclude,glob)**/__pycache__/**") != ""
