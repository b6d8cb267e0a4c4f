"""Runs git inside a job, and checks out a commit with its submodules and LFS files. Sources are only read."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InfrastructureError, JobError
from . import lfs
from .command_runner import CommandRunner
from .git_commands import fetch_without_history, git_command, git_failure, init, local_settings
from .submodules import Submodule, on_same_host, submodules_of

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def require_commit_id(commit: str) -> None:
    if not _COMMIT.fullmatch(commit):
        raise JobError(f"{commit!r} is not a full commit id")


class JobGit:
    def __init__(self, commands: CommandRunner, environment: Mapping[str, str]):
        self._commands = commands
        self._environment = {**environment, "GIT_TERMINAL_PROMPT": "0"}

    def check_out(self, commit: str, folder: Path, *, sources: Sequence[str], origin: str) -> None:
        """Check out `commit` from the first of `sources` that has it, even if no ref points to it.

        Relative submodule URLs are resolved against `origin`.
        """
        require_commit_id(commit)
        source = self._check_out_files(commit, folder, sources, origin)
        self._check_out_submodules(folder, source, prefetched_in=Path(source), host=origin)

    def _check_out_files(self, commit: str, folder: Path, sources: Sequence[str], origin: str) -> str:
        """Check out one repository without its submodules, and return the source that had the commit."""
        folder.mkdir(parents=True, exist_ok=True)
        source = self._fetch(commit, folder, sources)
        self.run(folder, "config", "--", "remote.origin.url", origin or source)
        self.run(folder, *lfs.WITHOUT_FILTER, "checkout", "--quiet", "--detach", "--force", commit)
        # Some versions of git exit with 0 after failing to write a file.
        head = self.run(folder, "rev-parse", "HEAD").strip()
        if head != commit or self.run(folder, "ls-files", "--deleted"):
            raise InfrastructureError(f"the checkout of {commit} is not whole")
        lfs.replace_pointers(self, folder, source=source, origin=origin or source)
        return source

    def _fetch(self, commit: str, folder: Path, sources: Sequence[str]) -> str:
        failure = InfrastructureError("the job names no repository")
        for source in filter(None, sources):
            try:
                if not (folder / ".git").exists():
                    self._create(commit, folder, source)
                if not self.run(folder, "cat-file", "-t", commit, check=False):
                    fetch_without_history(self, folder, source, commit)
            except InfrastructureError as error:
                failure = error
            else:
                return source
        raise InfrastructureError(f"cannot get commit {commit[:12]}: {failure}")

    def _create(self, commit: str, folder: Path, source: str) -> None:
        if (shallow := Path(source, "shallow")).is_file() and not Path(source, ".git").exists():
            # git cannot share a bare repository that lacks history, and a fetch would drop a merge's parents.
            init(self, folder, commit)
            (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(shallow.with_name("objects")))
            shutil.copyfile(shallow, folder / ".git/shallow")
        elif Path(source).is_dir():
            # --shared uses the source's objects in place, unreferenced ones included.
            self.run(
                folder, "clone", "--quiet", "--shared", "--no-checkout", "--template=", "--", source, "."
            )
        else:
            init(self, folder, commit)

    def _check_out_submodules(self, folder: Path, source: str, *, prefetched_in: Path, host: str) -> None:
        if not (folder / ".gitmodules").is_file():
            return
        for submodule in submodules_of(self, folder, "HEAD"):
            # Prefer a copy on this machine: it needs no credential, and has commits that were never pushed.
            copies = (submodule.prefetched_in(prefetched_in), Path(source, submodule.path, ".git"))
            nearby = [str(copy).removesuffix("/.git") for copy in copies if copy.exists()]
            found = self._check_out_submodule(folder, submodule, nearby, host)
            self._check_out_submodules(folder / submodule.path, found, prefetched_in=prefetched_in, host=host)

    def _check_out_submodule(self, parent: Path, submodule: Submodule, nearby: list[str], host: str) -> str:
        # git resolves a relative URL, and refuses a dangerous one.
        self.run(parent, "--literal-pathspecs", "submodule", "--quiet", "init", "--", submodule.path)
        url = local_settings(self, parent).get(f"{submodule.name}.url", "")
        # A job has no SSH key, and a public repository needs none over HTTP.
        own = on_same_host(url, host) if host.startswith("http") else None
        try:
            return self._check_out_files(
                submodule.commit, parent / submodule.path, [*nearby, own or url], own or url
            )
        except InfrastructureError as error:
            advice = (
                " (a private one must be in the base branch's .gitmodules first)"
                if own and not nearby
                else ""
            )
            raise InfrastructureError(f"the submodule {submodule.path}{advice}: {error}") from error

    def run(self, folder: Path, *arguments: str, check: bool = True) -> str:
        with tempfile.TemporaryFile() as stdout:
            command = git_command(*arguments)
            status, output = self._commands.run(command, cwd=folder, env=self._environment, stdout=stdout)
            if status and check:
                raise git_failure(output)
            stdout.seek(0)
            return os.fsdecode(stdout.read())
