"""Runs git, and other commands under a time limit."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

_SECONDS_TO_STOP = 30


def git(folder: Path, *words: str | Path) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", "-C", folder, *words]
    return os.fsdecode(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout).removesuffix("\n")


def environment(**more: str) -> dict[str, str]:
    """Leave out the caller's stagebot settings, and let Python keep the bytecode of installed packages."""
    dropped = ("STAGEBOT_", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)} | more


def run_limited(
    command: Sequence[str | Path], folder: Path, variables: Mapping[str, str], limit: float | None
) -> tuple[int | None, str, str]:
    """Return the exit status, or None after `limit` seconds, with the standard output and error."""
    # Files rather than pipes, which a test's leftover child process would hold open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                _stop(process)
        output.seek(0)
        errors.seek(0)
        return status, output.read().decode(errors="replace"), errors.read().decode(errors="replace")


def _stop(process: subprocess.Popen[bytes]) -> None:
    # SIGTERM comes first, so that stagebot can stop its detached jobs.
    os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
