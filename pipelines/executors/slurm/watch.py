"""Follows the live jobs, with one squeue and one batch of scancel for all of them, at a measured pace."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from pipelines.executors.base import ExecutorError, PolledState
from pipelines.executors.slurm.commands import Commands, RefusedError, Row
from pipelines.executors.slurm.endings import conclude, explain
from pipelines.executors.slurm.folder import JobFolder, Look, Ticket
from pipelines.executors.slurm.launcher import GRACE_SECONDS
from pipelines.worker.error_lines import describe_seconds
from pipelines.worker.protocol.model import STOPPED

log = logging.getLogger(__name__)

NAME_PREFIX = "stagebot-"

# The pause between two surveys is a tenth of the time since anything changed, within these bounds.
MIN_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 10.0
# How long a controller that failed is left alone.
RETRY_SECONDS = 5.0
# How long after an unanswered sbatch its job may still appear.
SETTLE_SECONDS = 15.0
# How long a launcher that Slurm has given up gets to notice, or its last files to reach this machine.
SILENCE_SECONDS = 3.0
# How long a stopped job may stay in the queue, as one does whose epilog hangs.
STUCK_SECONDS = 600.0

# Slow commands and file systems stretch the pauses, so that they take this share of the time at most.
_BUSY_SHARE = 0.1
# Reasons for waiting that no wait will cure.
_HOPELESS = re.compile(
    r"PartitionTimeLimit|Invalid(Account|QOS)|(Account|QOS)NotAllowed|DependencyNever.*|\w+PerJob\w*"
)


@dataclass
class _Job:
    folder: JobFolder
    look: Look
    # When Slurm first showed it as COMPLETING, and when it was last given to scancel.
    completing: float | None = None
    cancelled: float | None = None


class Watch:
    """A job's state is that of its folder. A survey of Slurm's queue is what ends it there."""

    def __init__(self, commands: Commands, folder_of: Callable[[str], JobFolder], *, queue_seconds: float):
        self._commands = commands
        self._folder_of = folder_of
        self._queue_seconds = queue_seconds
        self._jobs: dict[str, _Job] = {}
        self._changed = time.monotonic()
        self._next_look = 0.0
        self._surveyed = self._survey_seconds = 0.0
        self._failure: tuple[ExecutorError, float] | None = None

    @property
    def idle(self) -> bool:
        return not self._jobs

    def look(self, job: str) -> Look:
        """Read a job's folder now, and follow the job if it is live."""
        known = self._jobs.get(job)
        folder = known.folder if known else self._folder_of(job)
        look = folder.look(known.look if known else None)
        if known and look.ticket is None and not folder.path.parent.is_dir():
            raise ExecutorError(f"{folder.path.parent} is gone: is the shared file system mounted?")
        if look.state in ("unknown", "ended"):
            self._jobs.pop(job, None)
        elif known is None or look != known.look:
            self._jobs.setdefault(job, _Job(folder, look)).look = look
            self._changed = time.monotonic()
        return look

    def states(self, jobs: Collection[str]) -> dict[str, PolledState]:
        looks = {job: self.look(job) for job in jobs if job not in self._jobs}
        if any(job in self._jobs for job in jobs):
            self.survey_if_due()
        return {job: self._latest(job, looks.get(job)).state for job in jobs}

    def stop(self, job: str) -> None:
        look = self._latest(job)
        # Even an unsent job is marked, in case its sbatch arrives after all.
        if look.ticket and not (look.stopped or look.ended):
            self._folder_of(job).stop(STOPPED, infrastructure=False)
            self.look(job)

    def note_failure(self, error: ExecutorError) -> None:
        self._failure = (error, time.monotonic() + RETRY_SECONDS)

    def raise_recent_failure(self) -> None:
        if self._failure and time.monotonic() < self._failure[1]:
            raise ExecutorError(str(self._failure[0]))

    def survey_if_due(self) -> None:
        self.raise_recent_failure()
        now = time.monotonic()
        if now >= self._next_look:
            self._look_at_all()
            self._next_look = now + (time.monotonic() - now) / _BUSY_SHARE
        pause = min(max(MIN_PAUSE_SECONDS, (now - self._changed) / 10), MAX_PAUSE_SECONDS)
        if self._failure or now >= self._surveyed + max(pause, self._survey_seconds / _BUSY_SHARE):
            self._survey()

    def _latest(self, job: str, look: Look | None = None) -> Look:
        if job in self._jobs:
            return self._jobs[job].look
        return look if look and look.state in ("unknown", "ended") else self.look(job)

    def _look_at_all(self) -> None:
        for job in list(self._jobs):
            self.look(job)

    def _survey(self) -> None:
        # The folders were read before the queue, so no job that they show as accepted is too new for it.
        began, asked = time.monotonic(), time.time()
        try:
            rows = [row for row in self._commands.queue() if row.name.startswith(NAME_PREFIX)]
            answered = time.monotonic()
            self._cancel(self._judge_all(rows, asked))
        except ExecutorError as error:
            self.note_failure(error)
            raise
        self._failure = None
        self._surveyed = time.monotonic()
        # One slow answer, as from a controller that is starting, must not blind the executor for minutes.
        self._survey_seconds = min(answered - began, 3 * MAX_PAUSE_SECONDS * _BUSY_SHARE)

    def _cancel(self, ids: Collection[int]) -> None:
        try:
            self._commands.cancel(ids)
        except RefusedError as error:
            # It objects to a job that has just ended; any other is given to it again.
            log.warning("%s", error)

    def _judge_all(self, rows: Sequence[Row], asked: float) -> list[int]:
        named = defaultdict(list)
        first_running: dict[str, int] = {}
        for row in sorted(rows, key=lambda row: row.id):
            named[row.name].append(row)
            if row.state == "RUNNING":
                first_running.setdefault(row.partition, row.id)
        unwanted = []
        for name, job in list(self._jobs.items()):
            ticket = job.look.ticket
            assert ticket is not None
            try:
                if live := [row for row in named[ticket.name] if row.live]:
                    unwanted += self._judge_live(job, ticket, live, first_running)
                else:
                    self._judge_gone(job, ticket, named[ticket.name], asked)
            except OSError as error:
                log.warning("the folder of job %s cannot be used: %s", name, error)
            if job.look.state in ("unknown", "ended"):
                del self._jobs[name]
        return unwanted

    def _judge_live(self, job: _Job, ticket: Ticket, rows: list[Row], running: dict[str, int]) -> list[int]:
        """Stop the job if it cannot go on, and give the ids that Slurm should cancel."""
        look, now = job.look, time.monotonic()
        if ticket.status != "accepted":
            self._update(job, replace(ticket, status="accepted"))
        elif not look.stopped:
            for row in rows:
                self._judge_row(job, ticket, row, running)
        if any(row.state == "COMPLETING" for row in rows):
            job.completing = job.completing or now
            if now > job.completing + STUCK_SECONDS:
                job.folder.stop("Slurm could not clean up after the job", infrastructure=True)
                self._end(job, ticket)
        stop = job.folder.read_stop() if job.look.stopped else None
        # A launcher stops its worker more gently than Slurm would, so it gets the first turn.
        forced = stop is not None and (not look.claimed or time.time() > stop.at + 2 * GRACE_SECONDS)
        unwanted = [
            row.id
            for row in rows
            if row.state != "COMPLETING"
            and (forced or (row.state == "PENDING" and look.claimed) or row.state == "SUSPENDED")
        ]
        if not unwanted or (job.cancelled is not None and now < job.cancelled + RETRY_SECONDS):
            return []
        job.cancelled = self._changed = now
        return unwanted

    def _judge_row(self, job: _Job, ticket: Ticket, row: Row, running: dict[str, int]) -> None:
        if row.state == "SUSPENDED":
            self._give_up(job, explain(row, claimed=True)[0])
        if row.state not in ("PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD") or job.look.claimed:
            return
        waited = time.time() - ticket.since
        if _HOPELESS.fullmatch(row.reason):
            self._give_up(job, f"Slurm will never start the job: {row.reason}")
        elif any(running.get(partition, row.id) < row.id for partition in row.partition.split(",")):
            # A backlog of stagebot's own is no fault of the cluster.
            if waited > self._queue_seconds / 10:
                self._update(job, replace(ticket, since=time.time()))
        elif waited > self._queue_seconds and not job.folder.look().claimed:
            limit = describe_seconds(self._queue_seconds)
            self._give_up(
                job, f"the Slurm partition {row.partition} did not start the job in {limit}: {row.reason}"
            )

    def _judge_gone(self, job: _Job, ticket: Ticket, rows: list[Row], asked: float) -> None:
        # A job that was accepted or started after the folder was read may be missing from these rows.
        if ticket.status == "sent" and not rows and not job.look.claimed:
            if asked > ticket.since + SETTLE_SECONDS and job.folder.look() == job.look:
                self._update(job, replace(ticket, status="unsent"))
            return
        look = job.folder.look()
        if look.ended:
            job.look = look
            return
        ending, claim = job.folder.read_exit(), job.folder.read_claim()
        row = next((row for row in rows if claim is None or row.id == claim.id), None)
        if ending is None or ending.signalled:
            reason, infrastructure = explain(row, claimed=look.claimed)
            stop = job.folder.stop(reason, infrastructure=infrastructure)
            silent = ending is None and (look.claimed or not job.look.stopped)
            if silent and time.time() < stop.at + SILENCE_SECONDS:
                job.look, self._changed = look, time.monotonic()
                return
        self._end(job, ticket, node=row.node if row and row.node != "n/a" else "")

    def _give_up(self, job: _Job, reason: str) -> None:
        job.folder.stop(reason, infrastructure=True)
        job.look = replace(job.look, stopped=True)

    def _update(self, job: _Job, ticket: Ticket) -> None:
        job.folder.write_ticket(ticket)
        job.look = replace(job.look, ticket=ticket)

    def _end(self, job: _Job, ticket: Ticket, *, node: str = "") -> None:
        conclude(job.folder, ticket, node=node)
        job.look = replace(job.look, ended=True)
