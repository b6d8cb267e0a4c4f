"""Stands between the executor and Slurm's commands, to count their calls and to change their answers."""

import os
import shlex
import shutil

from pipelines.executors.base import ExecutorError
from tests.pipelines.worker.job_harness import wait_for

PROGRAMS = ("sbatch", "squeue", "scontrol", "scancel")
TIMED_OUT = (
    "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"
)


class Tap:
    def __init__(self, folder, monkeypatch):
        self._folder = folder
        self._real = {program: shutil.which(program) or "false" for program in PROGRAMS}
        folder.mkdir()
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        for program in PROGRAMS:
            self.set(program)

    def set(self, program, script='real "$@"'):
        """Have a program run a shell script, in which `real` is the program itself."""
        calls, real = shlex.quote(str(self._folder / f"{program}.calls")), shlex.quote(self._real[program])
        draft = self._folder / "draft"
        draft.write_text(f'#!/bin/sh\necho >> {calls}\nreal() {{ {real} "$@"; }}\n{script}\n')
        draft.chmod(0o755)
        draft.replace(self._folder / program)

    def calls(self, program):
        path = self._folder / f"{program}.calls"
        return len(path.read_text()) if path.exists() else 0


def persist(call):
    """Repeat a call as the dispatcher does, until it gives something true."""

    def attempt():
        try:
            return call()
        except ExecutorError:
            return None

    return wait_for(attempt)
