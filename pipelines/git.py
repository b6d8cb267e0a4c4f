"""Reads commits from a git repository on this machine."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pipelines.planning.trees import Tree, paths_under

# Git sets these for its hooks, and they would point our commands at another repository or index.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class GitError(Exception):
    """A git command failed. The message is git's."""


class Git:
    """One repository, bare or not."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _command(self, words: Sequence[str], env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        inherited = {name: value for name, value in os.environ.items() if name not in _LOCATING}
        return subprocess.Popen(
            ["git", "-C", str(self.path), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "GIT_NO_REPLACE_OBJECTS": "1", **(env or {})},
        )

    def run(self, *words: str, env: Mapping[str, str] | None = None) -> str:
        """Run a command and give its output without the last line end."""
        with self._command(words, env) as process:
            output, errors = process.communicate()
        if process.returncode:
            raise GitError(errors.decode(errors="replace").strip() or f"git {words[0]} failed")
        return output.decode(errors="surrogateescape").removesuffix("\n")

    def ask(self, *words: str) -> str | None:
        """Run a command whose failure means "there is none"."""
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
        """List a branch's own commits after another, newest first, each as its short name and subject."""
        log = self.ask("log", "--first-parent", f"-{limit}", "--format=%h %s", commit, f"^{since}", "--")
        return tuple(log.split("\n")) if log else ()

    def changed_paths(self, old: str, new: str) -> list[str] | None:
        """List the paths that differ between two commits; None where one of them is gone."""
        output = self.ask("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", old, new, "--")
        return None if output is None else sorted(output.split("\0")[:-1])

    def files(self, commit: str) -> "CommitFiles":
        return CommitFiles(self, commit)

    def blob(self, name: str, *, limit: int) -> bytes:
        """Give a blob's first `limit` bytes without reading the rest."""
        with self._command(["cat-file", "blob", name]) as process:
            assert process.stdout is not None
            content = process.stdout.read(limit)
            if len(content) == limit:
                process.kill()
            elif process.wait():
                raise GitError(f"git could not read the object {name}")
        return content


class CommitFiles:
    """A commit as the catalog's `Files`."""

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
