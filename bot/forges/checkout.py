"""A local checkout as a forge: its branch is the pull request, and its working tree is the head."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from bot.forges.base import Commented, Fetched, PullRequest, Status, Thread
from pipelines.catalog.load import STAGE_TABLE
from pipelines.errors import InputError
from pipelines.git import Git, GitError
from pipelines.worker.protocol.junit import is_report
from pipelines.worker.workspace.folder import is_environment

# With a fixed author and date, the same files on the same HEAD are always the same commit.
_SNAPSHOT_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "stagebot"), ("EMAIL", "stagebot@localhost"), ("DATE", "946684800 +0000"))
}


@dataclass(frozen=True, kw_only=True)
class CheckoutForge:
    """The checkout as it was at one moment. The terminal prints the replies, so none is sent anywhere."""

    root: Path
    # The git folder, which a repository's work trees share.
    repository: str
    branch: str
    head: str
    base_branch: str
    base_tip: str | None
    user: str
    # Their uncommitted changes are not in `head`: a commit can only name another commit there.
    dirty_submodules: tuple[str, ...]

    @property
    def on_base(self) -> bool:
        return self.branch == self.base_branch

    def login(self) -> str:
        return ""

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

    def fetch(self, repository: str, *, branch: str, number: str | None = None) -> Fetched:
        return Fetched(path=self.root, clone_url=str(self.root), branch_tip=self.base_tip)

    def comments_since(self, repository: str, since: datetime) -> Sequence[Commented]:
        return ()

    def pull_requests_since(self, repository: str, since: datetime) -> Sequence[PullRequest]:
        return ()

    def branch_tips(self, repository: str, prefix: str) -> Mapping[str, str]:
        return {}

    def forget_commits(self, repository: str, *, keep: Collection[str]) -> None:
        pass

    def post_comment(self, thread: Thread, body: str) -> str:
        return "terminal"

    def edit_comment(self, thread: Thread, comment_id: str, body: str) -> None:
        pass

    def find_comment(self, thread: Thread, marker: str) -> str | None:
        return None

    def set_status(self, repository: str, commit: str, status: Status) -> None:
        pass


def open_checkout(folder: Path, *, base: str | None, leave_out: Sequence[Path] = ()) -> CheckoutForge:
    """Look at the checkout around a folder. `leave_out` are our own outputs, which may lie inside it."""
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
    # Detached commits have nothing to do with each other, so none may vouch for another.
    branch = named.removeprefix("refs/heads/") if named else f"detached at {committed}"
    base_branch, base_tip = _base(git, base) or (branch, committed)
    head, dirty_submodules = _snapshot(git, committed, leave_out)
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


def _base(git: Git, named: str | None) -> tuple[str, str] | None:
    for reference in [named] if named else _likely_bases(git):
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


def _likely_bases(git: Git) -> Iterator[str]:
    yield "refs/remotes/origin/HEAD"
    yield from (f"refs/heads/{name}" for name in ("main", "master", "trunk", "develop"))
    # Git records no default branch for a repository that is no clone, but it knows which was left first.
    moves = git.ask("log", "--walk-reflogs", "--format=%gs", "HEAD", "--") or ""
    if left := re.findall(r"^checkout: moving from (\S+) to ", moves, re.MULTILINE):
        yield f"refs/heads/{left[-1]}"


def _snapshot(git: Git, parent: str | None, leave_out: Sequence[Path]) -> tuple[str, tuple[str, ...]]:
    """Make a commit of the working tree without touching the index, HEAD or any branch.

    Give it with the submodules whose files differ from what it holds.
    """
    index = git.path / git.run("rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        if index.exists():
            # The copy keeps git's record of unchanged files, and the time by which git judges that record.
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        try:
            git.run("add", "--update", env=env)
            if new := "".join(f"{path}\0" for path in _new_files(git, env, leave_out)):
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


def _new_files(git: Git, env: Mapping[str, str], leave_out: Sequence[Path]) -> list[str]:
    """List the untracked files, less those that nobody would commit and not every repository ignores."""
    listing = git.run("ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__/", env=env)
    paths = listing.split("\0")[:-1]
    programs = (path.removesuffix("bin/python") for path in paths if path.endswith("/bin/python"))
    environments = [folder for folder in programs if is_environment(git.path / folder)]
    ours = (os.path.relpath(path.resolve(), git.path) for path in leave_out)
    unwanted = (*environments, *(f"{path}/" for path in ours))
    return [
        path
        for path in paths
        # A closing slash marks another repository, of which no job gets anything.
        if not path.endswith("/") and not f"{path}/".startswith(unwanted) and not is_report(git.path / path)
    ]


def _dirty_submodules(git: Git, env: Mapping[str, str]) -> tuple[str, ...]:
    # A stray clone inside the checkout is no submodule, and no job gets any of it.
    settings = git.ask("config", "--file", ".gitmodules", "-z", "--get-regexp", r"\.path$") or ""
    declared = {row.partition("\n")[2] for row in settings.split("\0")[:-1]}
    if not declared:
        return ()
    # Without optional locks, git leaves the submodules' own indexes alone.
    untouched = {**env, "GIT_OPTIONAL_LOCKS": "0"}
    differing = git.run("diff-files", "-z", "--name-only", "--ignore-submodules=none", env=untouched)
    return tuple(path for path in differing.split("\0") if path in declared and _is_dirty(git.path / path))


def _is_dirty(submodule: Path) -> bool:
    """Importing a submodule's code leaves compiled files there, which are no change."""
    words = ("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none")
    return Git(submodule).ask("--no-optional-locks", *words, "--", ":(exclude,glob)**/__pycache__/**") != ""
