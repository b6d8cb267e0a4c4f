"""Runs git outside a job, and reads commits from a repository on this machine."""

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pipelines.planning.differences import Difference, difference
from pipelines.planning.trees import Tree, paths_under

# Git sets these for its hooks, and they would point our commands at another repository or index.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class GitError(Exception):
    """A git command failed. The message is git's."""


class MergeConflict(Exception):
    """Two commits cannot be merged, because of these files."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(", ".join(paths))
        self.paths = paths


def bot_identity(timestamp: int) -> dict[str, str]:
    """Return git's variables for a commit by the bot. With a given time, its hash can be reproduced."""
    parts = {"NAME": "stagebot", "EMAIL": "stagebot@localhost", "DATE": f"@{timestamp} +0000"}
    return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in parts.items()}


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
        self,
        *words: str,
        env: Mapping[str, str] | None = None,
        given: str = "",
        strict: bool = False,
        statuses: Collection[int] = (0,),
    ) -> str:
        """Run a command with `given` as its input, and return its output without the final newline.

        It fails unless git exits with one of `statuses`. With `strict`, an `error:` message fails it too.
        """
        with self._start(words, env) as process:
            try:
                output, errors = process.communicate(given.encode(errors="surrogateescape"), self._timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                raise
        if process.returncode not in statuses or (strict and b"error: " in errors):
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

    def is_ancestor(self, commit: str, of: str) -> bool:
        """Return whether `of` is this commit or descends from it."""
        return self.ask("merge-base", "--is-ancestor", commit, of) is not None

    def merge(self, base: str, head: str) -> str:
        """Return a commit that holds both, or raise `MergeConflict`. No ref or working tree changes.

        The same two commits always give the same one. If one of them holds the other, it is the result.
        """
        ancestor = self.merge_base(base, head)
        if ancestor in (base, head):
            return head if ancestor == base else base
        # Like GitHub, leave a new file where it was added, even if the other side renames its folder.
        merge_tree = ("-c", "merge.directoryRenames=false", "merge-tree", "--write-tree", "-z", "--name-only")
        # Git takes a tree that it cannot read for an empty one, and only prints an error.
        output = self.run(
            *merge_tree, "--allow-unrelated-histories", base, head, statuses=(0, 1), strict=True
        )
        # After a conflict, the tree is followed by the files, an empty field and git's messages.
        (tree, *paths), messages = output.partition("\0\0")[0].rstrip("\0").split("\0"), "\0\0" in output
        if not tree:
            raise GitError(f"git could not merge {head} into {base}")
        if messages:
            raise MergeConflict(paths)
        times = self.run("rev-list", "--no-walk", "--timestamp", base, head, "--").split()[::2]
        commit_tree = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign")
        message, identity = f"Merge {head} into {base}", bot_identity(max(map(int, times)))
        return self.run(*commit_tree, "-p", base, "-p", head, "-m", message, tree, env=identity)

    def first_parent_trees(self, commit: str, *, limit: int) -> dict[str, str]:
        """Map this commit and its first-parent ancestors, newest first, to their trees."""
        options = ("--first-parent", f"-{limit}", "--no-commit-header", "--format=%H %T")
        words = self.run("rev-list", *options, commit, "--").split()
        return dict(zip(words[::2], words[1::2], strict=True))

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

    def difference(self, old: str, new: str) -> Difference | None:
        """Compare two commits; None if either is missing."""
        output = self.ask("diff-tree", "-r", "-t", "-z", "--ignore-submodules=none", old, new, "--")
        if output is None:
            return None
        fields = output.split("\0")
        trees: tuple[dict[str, str], ...] = ({}, {})
        for row, path in zip(fields[::2], fields[1::2], strict=False):
            *modes, old_id, new_id, _ = row[1:].split()
            for tree, mode, name in zip(trees, modes, (old_id, new_id), strict=True):
                tree |= {path: f"{mode} {name}"} if int(mode) else {}
        return replace(difference(*trees), is_other_commit=old != new)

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
