"""Checks out one commit and its submodules. The source is only ever read."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..error_lines import telling_line
from ..errors import InfrastructureError, JobError
from .commands import Commands

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# The machine's own git settings must neither run programs nor change the files' bytes.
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


class Git:
    def __init__(self, commands: Commands, environment: Mapping[str, str]):
        self._commands = commands
        self._environment = {**environment, "GIT_TERMINAL_PROMPT": "0"}

    def check_out(self, commit: str, folder: Path, *, sources: Sequence[str], origin: str) -> None:
        """Fill `folder` from the first of `sources` that holds `commit`, whether or not a ref leads to it.

        `origin` is what relative submodule URLs start from.
        """
        if not _COMMIT.fullmatch(commit):
            raise JobError(f"{commit!r} is not a full commit id")
        folder.mkdir(parents=True, exist_ok=True)
        source = self._obtain(commit, folder, sources)
        self._run(folder, "config", "--", "remote.origin.url", origin or source)
        self._run(folder, "checkout", "--quiet", "--detach", "--force", commit)
        # Some versions of git exit with 0 after failing to write a file.
        head = self._run(folder, "rev-parse", "HEAD").strip()
        if head != commit or self._run(folder, "ls-files", "--deleted"):
            raise InfrastructureError(f"the checkout of {commit} is not whole")
        if (folder / ".gitmodules").is_file():
            self._check_out_submodules(folder, source)

    def _obtain(self, commit: str, folder: Path, sources: Sequence[str]) -> str:
        failure = InfrastructureError("the job names no repository")
        for source in filter(None, sources):
            try:
                if not (folder / ".git").exists():
                    # From a folder, --shared borrows all objects, dangling ones too, and copies none.
                    options = ("--quiet", "--shared", "--no-checkout", "--template=")
                    self._run(folder, "clone", *options, "--", source, ".")
                if not self._run(folder, "cat-file", "-t", commit, check=False):
                    self._run(folder, "fetch", "--quiet", "--no-recurse-submodules", "--", source, commit)
            except InfrastructureError as error:
                failure = error
            else:
                return source
        raise InfrastructureError(f"cannot get commit {commit[:12]}: {failure}")

    def _check_out_submodules(self, folder: Path, source: str) -> None:
        declared = self._settings(folder, "--file", ".gitmodules")
        names = {path: key.removesuffix(".path") for key, path in declared.items() if key.endswith(".path")}
        for row in self._run(folder, "ls-files", "--stage", "-z").split("\0"):
            if not row.startswith(_GITLINK_MODE):
                continue
            fields, _, path = row.partition("\t")
            if path not in names or declared.get(f"{names[path]}.update") == "none":
                continue
            # git resolves a relative URL, and refuses a dangerous one.
            self._run(folder, "--literal-pathspecs", "submodule", "--quiet", "init", "--", path)
            url = self._settings(folder, "--local").get(f"{names[path]}.url", "")
            # The source's own copy needs no network, and holds commits that were never pushed.
            nearby = Path(source, path)
            sources = [str(nearby), url] if (nearby / ".git").exists() else [url]
            self.check_out(fields.split()[1], folder / path, sources=sources, origin=url)

    def _settings(self, folder: Path, *where: str) -> dict[str, str]:
        rows = self._run(folder, "config", *where, "--list", "-z").split("\0")
        return {key: value for key, _, value in (row.partition("\n") for row in rows)}

    def _run(self, folder: Path, *arguments: str, check: bool = True) -> str:
        command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        with tempfile.TemporaryFile(dir=folder.parent) as stdout:
            status, output = self._commands.run(command, cwd=folder, env=self._environment, stdout=stdout)
            if status and check:
                raise InfrastructureError(f"git failed: {telling_line(output)}")
            stdout.seek(0)
            return os.fsdecode(stdout.read())
