"""Runs git outside a job, and reads commits from a repository on this machine."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pipelines.planning.trees import Tree, paths_under

# Git sets these for its hooks, and they would point our commands at another repository or index.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class GitError(Exception):
    """A git command failed. The message is git's."""


class Git:
    """One repository, bare or not.

    `environment` replaces this process's variables. A command that runs past `timeout` seconds raises
    `subprocess.TimeoutExpired`. `pass_fds` are descriptors for git to inherit, such as a lock's.
    """

    def __init__(
        self,
        path: Path,
        *,
        environment: Mapping[str, str] = os.environ,
        timeout: float | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.path = path
        self._environment = environment
        self._timeout = timeout
        self._pass_fds = pass_fds

    def _start(self, words: Sequence[str], env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        inherited = {name: value for name, value in self._environment.items() if name not in _HOOK_VARIABLES}
        return subprocess.Popen(
            ["git", "-C", str(self.path), *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "GIT_NO_REPLACE_OBJECTS": "1", **(env or {})},
            pass_fds=self._pass_fds,
        )

    def run(
        self, *words: str, env: Mapping[str, str] | None = None, given: str = "", strict: bool = False
    ) -> str:
        """Run a command with `given` as its input, and return its output without the final newline.

        With `strict`, an `error:` message fails the command even if git exits with 0.
        """
        with self._start(words, env) as process:
            try:
                output, errors = process.communicate(given.encode(errors="surrogateescape"), self._timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                raise
        if process.returncode or (strict and b"error: " in errors):
            raise GitError(errors.decode(errors="replace").strip() or f"git {words[0]} failed")
        return output.decode(errors="surrogateescape").removesuffix("\n")

    def ask(self, *words: str) -> str | None:
        """Like `run`, but return None if the command fails."""
        try:
            return self.run(*words)
        except GitError:
            return None

    def resolve(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def merge_base(self, one: str, other: str) -> str | None:
        return self.ask("merge-base", one, other)

    def commits(self, *, reachable_from: str, but_not_from: str | None) -> list[str]:
        excluded = [f"^{but_not_from}"] if but_not_from else []
        return self.run("rev-list", reachable_from, *excluded, "--").split()

    def subjects(self, commit: str, *, since: str, limit: int) -> tuple[str, ...]:
        """Return "HASH SUBJECT" for each first-parent commit after `since`, newest first."""
        log = self.ask("log", "--first-parent", f"-{limit}", "--format=%h %s", commit, f"^{since}", "--")
        return tuple(log.split("\n")) if log else ()

    def changed_paths(self, old: str, new: str) -> list[str] | None:
        """List the paths that differ between two commits; None if either commit is missing."""
        output = self.ask("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", old, new, "--")
        return None if output is None else sorted(output.split("\0")[:-1])

    def renames(self, old: str, new: str) -> dict[str, str]:
        """Map the new path of each file that moved between two commits to its old path."""
        words = self.run("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new, "--")
        fields = words.split("\0")
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def files(self, commit: str) -> "CommitFiles":
        return CommitFiles(self, commit)

    def blob(self, name: str, *, limit: int) -> bytes:
        """Return a blob's first `limit` bytes without reading the rest."""
        # Leaving the block closes the pipe, which kills git if it has more to write.
        with self._start(["cat-file", "blob", name]) as process:
            assert process.stdout is not None
            content = process.stdout.read(limit)
        if process.returncode and len(content) < limit:
            raise GitError(f"git could not read the object {name}")
        return content


class CommitFiles:
    """A commit's files, with the interface of the catalog's `Files`."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git = git
        self.commit = commit

    @cached_property
    def tree(self) -> Tree:
        listing = self._git.run("ls-tree", "-r", "-z", "--full-tree", self.commit)
        rows = (row.partition("\t") for row in listing.split("\0")[:-1])
        return {path: identity for identity, _, path in rows}

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.tree)

    def read(self, path: str, *, limit: int) -> bytes | None:
        if path not in self.tree:
            return None
        _, kind, name = self.tree[path].split()
        return self._git.blob(name, limit=limit) if kind == "blob" else None

    def under(self, folder: str) -> Sequence[str]:
        return paths_under(self._paths, folder.rstrip("/"))
