"""Runs git inside a job, and checks out a commit with its submodules. The source is never written to."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InfrastructureError, JobError
from ..one_line_errors import find_error_line
from .command_runner import CommandRunner

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# Override the machine's git settings that would run programs or change the files' bytes.
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.autocrlf=false",
    "core.eol=lf",
    "clone.defaultRemoteName=origin",
    "submodule.recurse=false",
    "maintenance.auto=false",
    "gc.auto=0",
)
_GITLINK_MODE = "160000"


class JobGit:
    def __init__(self, commands: CommandRunner, environment: Mapping[str, str]):
        self._commands = commands
        self._environment = {**environment, "GIT_TERMINAL_PROMPT": "0"}

    def check_out(self, commit: str, folder: Path, *, sources: Sequence[str], origin: str) -> None:
        """Check out `commit` from the first of `sources` that has it, even if no ref points to it.

        Relative submodule URLs are resolved against `origin`.
        """
        if not _COMMIT.fullmatch(commit):
            raise JobError(f"{commit!r} is not a full commit id")
        folder.mkdir(parents=True, exist_ok=True)
        source = self._fetch(commit, folder, sources)
        self.run(folder, "config", "--", "remote.origin.url", origin or source)
        self.run(folder, "checkout", "--quiet", "--detach", "--force", commit)
        # Some versions of git exit with 0 after failing to write a file.
        head = self.run(folder, "rev-parse", "HEAD").strip()
        if head != commit or self.run(folder, "ls-files", "--deleted"):
            raise InfrastructureError(f"the checkout of {commit} is not whole")
        if (folder / ".gitmodules").is_file():
            self._check_out_submodules(folder, source)

    def _fetch(self, commit: str, folder: Path, sources: Sequence[str]) -> str:
        failure = InfrastructureError("the job names no repository")
        for source in filter(None, sources):
            try:
                if not (folder / ".git").exists():
                    # For a local source, --shared uses its objects in place, unreferenced ones included.
                    options = ("--quiet", "--shared", "--no-checkout", "--template=")
                    self.run(folder, "clone", *options, "--", source, ".")
                if not self.run(folder, "cat-file", "-t", commit, check=False):
                    self.run(folder, "fetch", "--quiet", "--no-recurse-submodules", "--", source, commit)
            except InfrastructureError as error:
                failure = error
            else:
                return source
        raise InfrastructureError(f"cannot get commit {commit[:12]}: {failure}")

    def _check_out_submodules(self, folder: Path, source: str) -> None:
        declared = self._settings(folder, "--file", ".gitmodules")
        names = {path: key.removesuffix(".path") for key, path in declared.items() if key.endswith(".path")}
        for row in self.run(folder, "ls-files", "--stage", "-z").split("\0"):
            if not row.startswith(_GITLINK_MODE):
                continue
            fields, _, path = row.partition("\t")
            if path not in names or declared.get(f"{names[path]}.update") == "none":
                continue
            # git resolves a relative URL, and refuses a dangerous one.
            self.run(folder, "--literal-pathspecs", "submodule", "--quiet", "init", "--", path)
            url = self._settings(folder, "--local").get(f"{names[path]}.url", "")
            # Prefer the source's own copy: it needs no network, and has commits that were never pushed.
            nearby = Path(source, path)
            sources = [str(nearby), url] if (nearby / ".git").exists() else [url]
            self.check_out(fields.split()[1], folder / path, sources=sources, origin=url)

    def _settings(self, folder: Path, *where: str) -> dict[str, str]:
        rows = self.run(folder, "config", *where, "--list", "-z").split("\0")
        return {key: value for key, _, value in (row.partition("\n") for row in rows)}

    def run(self, folder: Path, *arguments: str, check: bool = True) -> str:
        command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        with tempfile.TemporaryFile() as stdout:
            status, output = self._commands.run(command, cwd=folder, env=self._environment, stdout=stdout)
            if status and check:
                raise InfrastructureError(f"git failed: {find_error_line(output)}")
            stdout.seek(0)
            return os.fsdecode(stdout.read())
