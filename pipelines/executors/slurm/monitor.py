"""Tracks the live Slurm jobs. One squeue call and one batch of scancel calls serve all of them."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from pipelines.executors.base import ExecutorError, PolledState
from pipelines.executors.helpers import Backoff
from pipelines.executors.slurm.client import SlurmClient, SqueueRow
from pipelines.executors.slurm.final_report import end_reason, finalize
from pipelines.executors.slurm.job_folder import FolderState, JobFolder, Submission
from pipelines.executors.slurm.launcher import GRACE_SECONDS
from pipelines.worker.one_line_errors import describe_seconds
from pipelines.worker.protocol.spec_and_report import STOPPED

log = logging.getLogger(__name__)

NAME_PREFIX = "stagebot-"

# The pause between two squeue calls is a tenth of the time since the last change, within these bounds.
MIN_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 10.0
# How long to wait after a Slurm command has failed.
RETRY_SECONDS = 5.0
# How long after an unanswered sbatch its job may still appear in the queue.
SETTLE_SECONDS = 15.0
# How long to wait for the launcher's exit record after Slurm says that the job has ended.
SILENCE_SECONDS = 3.0
# How long a job may stay COMPLETING, as it does when its epilog hangs.
STUCK_SECONDS = 600.0
# How long a pending reason must last before it is believed. Without an accounting database, Slurm shows
# InvalidAccount until its backfill scheduler starts the job.
NEVER_STARTS_SECONDS = 300.0

# On a slow file system, reading the jobs' folders takes at most 10% of the time.
_BUSY_SHARE = 0.1
# Pending reasons that waiting does not cure.
_NEVER_STARTS = re.compile(
    r"PartitionTimeLimit|Invalid(Account|QOS)|(Account|QOS)NotAllowed|DependencyNever.*|\w+PerJob\w*"
)


@dataclass
class _TrackedJob:
    folder: JobFolder
    seen: FolderState
    # When Slurm first showed it as COMPLETING, and when it was last given to scancel.
    completing: float | None = None
    cancelled: float | None = None
    # Since when Slurm has shown one of the `_NEVER_STARTS` reasons without a break.
    blocked: float | None = None


class JobMonitor:
    """Reads each job's state from its folder, and marks it as ended there when it leaves Slurm's queue."""

    def __init__(self, client: SlurmClient, folder_of: Callable[[str], JobFolder], *, queue_seconds: float):
        self._client = client
        self._folder_of = folder_of
        self._queue_seconds = queue_seconds
        self._jobs: dict[str, _TrackedJob] = {}
        self._changed = time.monotonic()
        self._next_read = self._polled_at = 0.0
        # Submissions share it, so that a failure of either sbatch or squeue pauses both.
        self.backoff = Backoff(RETRY_SECONDS)

    @property
    def idle(self) -> bool:
        return not self._jobs

    def read_state(self, job: str) -> FolderState:
        """Read a job's folder now, and track the job if it is live."""
        tracked = self._jobs.get(job)
        folder = tracked.folder if tracked else self._folder_of(job)
        seen = folder.read_state(tracked.seen if tracked else None)
        if tracked and seen.submission is None and not folder.path.parent.is_dir():
            raise ExecutorError(f"{folder.path.parent} is gone: is the shared file system mounted?")
        if seen.state in ("unknown", "ended"):
            self._jobs.pop(job, None)
        elif tracked is None or seen != tracked.seen:
            self._jobs.setdefault(job, _TrackedJob(folder, seen)).seen = seen
            self._changed = time.monotonic()
        return seen

    def states(self, jobs: Collection[str]) -> dict[str, PolledState]:
        for job in set(jobs) - self._jobs.keys():
            self.read_state(job)
        if any(job in self._jobs for job in jobs):
            self.poll_if_due()
        return {job: self._latest(job).state for job in jobs}

    def stop(self, job: str) -> None:
        seen = self._latest(job)
        # Even an unsent job is marked, in case its sbatch arrives after all.
        if seen.submission and not (seen.stopped or seen.ended):
            self._folder_of(job).stop(STOPPED, infrastructure=False)
            self.read_state(job)

    def poll_if_due(self) -> None:
        now = time.monotonic()
        # Read the folders first, so that every job that they show as accepted is in squeue's answer.
        if now >= self._next_read:
            for job in list(self._jobs):
                self.read_state(job)
            self._next_read = now + (time.monotonic() - now) / _BUSY_SHARE
        pause = min(max(MIN_PAUSE_SECONDS, (now - self._changed) / 10), MAX_PAUSE_SECONDS)
        with self.backoff.attempt():
            if now >= self._polled_at + pause:
                asked = time.time()
                self._client.cancel(self._update_all(self._client.queue(), asked))
                self._polled_at = time.monotonic()

    def _latest(self, job: str) -> FolderState:
        return self._jobs[job].seen if job in self._jobs else self.read_state(job)

    def _update_all(self, rows: Sequence[SqueueRow], asked: float) -> list[int]:
        """Compare each tracked job with Slurm's queue, and return the ids that Slurm should cancel."""
        named = defaultdict(list)
        first_running: dict[str, int] = {}
        for row in sorted(rows, key=lambda row: row.id):
            named[row.name].append(row)
            if row.state == "RUNNING" and row.name.startswith(NAME_PREFIX):
                first_running.setdefault(row.partition, row.id)
        unwanted = []
        for name, job in list(self._jobs.items()):
            submission = job.seen.submission
            assert submission is not None
            try:
                if live := [row for row in named[submission.name] if row.live]:
                    unwanted += self._update_live(job, submission, live, first_running)
                else:
                    self._update_gone(job, submission, named[submission.name], asked)
            except OSError as error:
                log.warning("the folder of job %s cannot be used: %s", name, error)
            if job.seen.state in ("unknown", "ended"):
                del self._jobs[name]
        return unwanted

    def _update_live(
        self, job: _TrackedJob, submission: Submission, rows: list[SqueueRow], running: dict[str, int]
    ) -> list[int]:
        """Stop the job if it cannot go on, and return the ids that Slurm should cancel."""
        seen, now = job.seen, time.monotonic()
        if submission.status != "accepted":
            self._save(job, replace(submission, status="accepted"))
        elif not seen.stopped:
            for row in rows:
                self._stop_if_stuck(job, submission, row, running)
        if any(row.state == "COMPLETING" for row in rows):
            job.completing = job.completing or now
            if now > job.completing + STUCK_SECONDS:
                job.folder.stop("Slurm could not clean up after the job", infrastructure=True)
                self._end(job, submission)
        stop = job.folder.read_stop() if job.seen.stopped else None
        # Use scancel only after the launcher has had 30 seconds to stop the worker cleanly.
        forced = stop is not None and (not seen.started or time.time() > stop.at + 2 * GRACE_SECONDS)
        unwanted = [
            row.id
            for row in rows
            if row.state != "COMPLETING"
            and (forced or (row.state == "PENDING" and seen.started) or row.state == "SUSPENDED")
        ]
        if not unwanted or (job.cancelled is not None and now < job.cancelled + RETRY_SECONDS):
            return []
        job.cancelled = self._changed = now
        return unwanted

    def _stop_if_stuck(
        self, job: _TrackedJob, submission: Submission, row: SqueueRow, running: dict[str, int]
    ) -> None:
        if row.state == "SUSPENDED":
            self._give_up(job, end_reason(row, started=True))
        if row.state not in ("PENDING", "REQUEUE_HOLD", "RESV_DEL_HOLD") or job.seen.started:
            return
        waited, now = time.time() - submission.since, time.monotonic()
        is_behind = any(running.get(partition, row.id) < row.id for partition in row.partition.split(","))
        # Such a Slurm shows InvalidAccount for as long as the job waits for our earlier ones too.
        is_blocked = _NEVER_STARTS.fullmatch(row.reason) and not (
            is_behind and row.reason == "InvalidAccount"
        )
        job.blocked = (job.blocked or now) if is_blocked else None
        if job.blocked and now >= job.blocked + NEVER_STARTS_SECONDS:
            self._give_up(job, f"Slurm will never start the job: {row.reason}")
        elif is_behind:
            # Time spent behind stagebot's own jobs does not count towards the queue time-out.
            if waited > self._queue_seconds / 10:
                self._save(job, replace(submission, since=time.time()))
        elif waited > self._queue_seconds and not job.folder.read_state().started:
            limit = describe_seconds(self._queue_seconds)
            self._give_up(
                job, f"the Slurm partition {row.partition} did not start the job in {limit}: {row.reason}"
            )

    def _update_gone(
        self, job: _TrackedJob, submission: Submission, rows: list[SqueueRow], asked: float
    ) -> None:
        # A job that was accepted or started after the folder was read may be missing from these rows.
        if submission.status == "sent" and not rows and not job.seen.started:
            if asked > submission.since + SETTLE_SECONDS and job.folder.read_state() == job.seen:
                self._save(job, replace(submission, status="unsent"))
            return
        seen = job.folder.read_state()
        if seen.ended:
            job.seen = seen
            return
        exit_record, start = job.folder.read_exit(), job.folder.read_start()
        row = next((row for row in rows if start is None or row.id == start.id), None)
        if exit_record is None or exit_record.signalled:
            timed_out = row is not None and row.state == "TIMEOUT"
            stop = job.folder.stop(end_reason(row, started=seen.started), infrastructure=not timed_out)
            silent = exit_record is None and (seen.started or not job.seen.stopped)
            if silent and time.time() < stop.at + SILENCE_SECONDS:
                job.seen, self._changed = seen, time.monotonic()
                return
        self._end(job, submission, node=row.node if row and row.node != "n/a" else "")

    def _give_up(self, job: _TrackedJob, reason: str) -> None:
        job.folder.stop(reason, infrastructure=True)
        job.seen = replace(job.seen, stopped=True)

    def _save(self, job: _TrackedJob, submission: Submission) -> None:
        job.folder.write_submission(submission)
        job.seen = replace(job.seen, submission=submission)

    def _end(self, job: _TrackedJob, submission: Submission, *, node: str = "") -> None:
        finalize(job.folder, submission, node=node)
        job.seen = replace(job.seen, ended=True)
