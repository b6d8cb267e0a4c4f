"""Runs sbatch, squeue, scancel and scontrol, and interprets their output."""

import logging
import os
import re
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from pipelines.executors.base import ExecutorError

log = logging.getLogger(__name__)

_COMMAND_SECONDS = 60
_IDS_PER_COMMAND = 500
# The name comes last, since it is the only field that could hold the separator.
_FORMAT = "%i|%T|%P|%B|%r|%j"
_ROW = re.compile(r"(\d+)\|(\w+)\|([^|]*)\|([^|]*)\|([^|]*)\|(.*)")
# Any other state counts as live, so that a state from a newer Slurm cannot end a job early.
_FINAL_STATES = frozenset(
    (
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    )
)
_NO_ANSWER = re.compile(
    r"unable to contact|timed out|zero bytes|communication|connection|authentication|credential|munge"
    r"|standby mode|temporarily|try again|unexpected (missing socket|message)|configuration source",
    re.IGNORECASE,
)
_NO_ROOM = re.compile(r"(Max|Grp)SubmitJob", re.IGNORECASE)


class RefusedError(ExecutorError):
    """Slurm answered, and refused the request."""


class NoRoomError(ExecutorError):
    """Slurm's limit on submitted jobs is reached."""


@dataclass(frozen=True)
class SqueueRow:
    id: int
    state: str
    partition: str
    node: str
    reason: str
    name: str

    @property
    def live(self) -> bool:
        return self.state not in _FINAL_STATES


class SlurmClient:
    """Each method raises ExecutorError if Slurm does not answer. The request may still have taken effect."""

    def __init__(self, variables: Callable[[], Mapping[str, str]]):
        self._variables = variables

    def submit(self, arguments: Sequence[str]) -> None:
        self._run("sbatch", *arguments)

    def queue(self) -> list[SqueueRow]:
        """List this user's jobs, including recently ended ones."""
        return parse_queue(self._run("squeue", "--me", "--all", "--states=all", f"--format={_FORMAT}"))

    def cancel(self, ids: Collection[int]) -> None:
        words = sorted(map(str, ids))
        for start in range(0, len(words), _IDS_PER_COMMAND):
            try:
                self._run("scancel", "--quiet", *words[start : start + _IDS_PER_COMMAND])
            except RefusedError as error:
                # scancel fails for a job that has just ended. The monitor cancels live jobs again.
                log.warning("%s", error)

    def show(self, kind: str) -> str:
        return self._run("scontrol", "--all", "--oneliner", "show", kind)

    def _run(self, program: str, *arguments: str) -> str:
        try:
            answer = subprocess.run(
                [program, *arguments],
                cwd=os.sep,
                env=self._variables(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_COMMAND_SECONDS,
                # A Ctrl-C for stagebot must not kill the command halfway.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise ExecutorError(f"{program} did not answer within {_COMMAND_SECONDS} seconds") from None
        except OSError as error:
            raise ExecutorError(f"cannot run {program}: {error}") from error
        if answer.returncode:
            raise failure(program, answer.returncode, answer.stderr)
        return answer.stdout


def parse_queue(text: str) -> list[SqueueRow]:
    """Parse squeue's output, skipping job arrays and other rows that are not plain jobs."""
    lines = text.split("\n")
    # Broken output must not be read as an empty queue, which would end every job.
    if not any(line.startswith("JOBID|") for line in lines):
        raise ExecutorError(f"squeue's answer has no header: {text[:80]!r}")
    rows = filter(None, map(_ROW.fullmatch, lines))
    return [SqueueRow(int(row[1]), *row.groups()[1:]) for row in rows]


def failure(program: str, status: int, stderr: str) -> ExecutorError:
    """Return the right kind of error for a failed command, judging by its error output."""
    lines = (re.sub(rf"^{program}: (error: )?", "", line.strip()) for line in stderr.splitlines())
    text = "; ".join(filter(None, lines))[-400:]
    message = f"{program} failed: {text or f'exit status {status}'}"
    if status < 0 or not text or _NO_ANSWER.search(text):
        return ExecutorError(message)
    return NoRoomError(message) if _NO_ROOM.search(text) else RefusedError(message)
