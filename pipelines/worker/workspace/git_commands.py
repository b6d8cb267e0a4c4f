"""The git commands that a job's checkout and the fetch before it share."""

import os
import tempfile
from pathlib import Path
from typing import Protocol

from ..errors import InfrastructureError
from ..one_line_errors import find_error_line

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
    # Older protocols cannot fetch a commit that is not the tip of a branch.
    "protocol.version=2",
)


class GitRunner(Protocol):
    def run(self, folder: Path, *arguments: str, check: bool = True) -> str:
        """Run git in `folder` and return its output. With `check`, a failure raises InfrastructureError."""


def options(*settings: str) -> list[str]:
    """Turn settings such as `gc.auto=0` into git's options."""
    return [word for setting in settings for word in ("-c", setting)]


def git_command(*arguments: str) -> list[str]:
    return ["git", *options(*_SETTINGS), *arguments]


def git_failure(output: str) -> InfrastructureError:
    # git-lfs ends with a summary, which would be taken for the cause.
    causes = output.partition("error: failed to fetch some objects")[0]
    return InfrastructureError(f"git failed: {find_error_line(causes) or find_error_line(output)}")


def init(git: GitRunner, folder: Path, commit: str, *extra: str) -> None:
    """Create an empty repository that can hold `commit`."""
    folder.mkdir(parents=True, exist_ok=True)
    algorithm = "sha256" if len(commit) == 64 else "sha1"
    git.run(folder, "init", "--quiet", "--template=", f"--object-format={algorithm}", *extra)


def fetch_without_history(git: GitRunner, folder: Path, url: str, *commits: str) -> None:
    git.run(
        folder, "fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, *commits
    )


def local_settings(git: GitRunner, folder: Path) -> dict[str, str]:
    return _parse(git.run(folder, "config", "--local", "--list", "-z"))


def committed_settings(git: GitRunner, folder: Path, commit: str, name: str) -> dict[str, str]:
    """Return the settings in a commit's file, such as .gitmodules; none if it has no such regular file."""
    if not git.run(folder, "ls-tree", commit, "--", name).startswith("100"):
        return {}
    # `git config --blob` would fail on a byte order mark, which git accepts in a file.
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, name).write_bytes(os.fsencode(git.run(folder, "cat-file", "blob", f"{commit}:{name}")))
        return _parse(git.run(Path(scratch), "config", "--file", name, "--list", "-z"))


def _parse(listing: str) -> dict[str, str]:
    return {key: value for key, _, value in (row.partition("\n") for row in listing.split("\0")[:-1])}
