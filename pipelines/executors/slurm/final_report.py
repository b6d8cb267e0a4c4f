"""Finalizes a job's output folder, and adds to its report why Slurm ended the job."""

import contextlib
import os
from dataclasses import replace

from pipelines.executors.slurm.client import SqueueRow
from pipelines.executors.slurm.debugging import open_for_debugging
from pipelines.executors.slurm.job_folder import ExitRecord, JobFolder, StopRecord, Submission
from pipelines.worker.protocol.codec import ReportError, read_report, write_report
from pipelines.worker.protocol.spec_and_report import LOG_FILE, STOPPED, JobReport

_REASONS = {
    "NODE_FAIL": "the job's node failed",
    "BOOT_FAIL": "the job's node did not boot",
    "PREEMPTED": "Slurm pre-empted the job",
    "SUSPENDED": "Slurm suspended the job",
    "CANCELLED": "the job was cancelled in Slurm",
    "OUT_OF_MEMORY": "the job ran out of the memory that Slurm gave it",
    "TIMEOUT": "the job ran past its time limit in Slurm",
    "DEADLINE": "the job passed its deadline in Slurm",
}


def end_reason(row: SqueueRow | None, *, started: bool) -> str:
    """Return why Slurm ended a job early."""
    if row and row.state in _REASONS:
        return _REASONS[row.state]
    if started:
        return "Slurm ended the job" if row else "Slurm has forgotten the job, which did not finish"
    if row is None:
        return "Slurm has forgotten the job, whose worker never started"
    return (
        f"the worker did not start on {row.node} ({row.state}, {row.reason}): "
        "the nodes need stagebot's home and the worker's Python, at the same paths"
    )


def finalize(folder: JobFolder, submission: Submission, *, node: str = "") -> None:
    """Mark a job as ended once all its processes are gone. `node` is where Slurm tried to start it."""
    # Leave a damaged report as it is. Its reader gets the same error.
    with contextlib.suppress(ReportError):
        written = read_report(folder.path)
        report = written or JobReport(job=folder.path.name, commit=submission.commit)
        report = with_end_reason(report, folder.read_exit(), folder.read_stop())
        if report.error and (written is None or report.error != written.error):
            _log(folder, report.error)
        # Record Slurm's name for the node, which `--exclude` needs. It can differ from the host name.
        start = folder.read_start()
        if node := start.node if start else node:
            report = replace(report, machine=replace(report.machine, node=node))
        if report.debug_command:
            report = replace(report, debug_command=open_for_debugging(folder.workspace, submission))
        if report != written:
            write_report(folder.path, report)
    folder.mark_ended()


def with_end_reason(report: JobReport, exit_record: ExitRecord | None, stop: StopRecord | None) -> JobReport:
    disturbed = exit_record is None or exit_record.signalled
    passed = tuple(entry for entry in report.entries if entry.outcome not in ("failed", "error"))
    if report.complete and (not disturbed or passed == report.entries):
        return report
    if not disturbed and report.error not in (None, STOPPED):
        return report
    if stop is None:
        return report if report.error else replace(report, error="the job's worker died", infrastructure=True)
    # Drop failures if Slurm killed or suspended the tests: the commit did not cause them.
    entries = passed if disturbed or stop.infrastructure else report.entries
    return replace(
        report, complete=False, error=stop.reason, infrastructure=stop.infrastructure, entries=entries
    )


def _log(folder: JobFolder, text: str) -> None:
    # The job could have replaced the log with a link or a named pipe.
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with contextlib.suppress(OSError), os.fdopen(os.open(folder.path / LOG_FILE, flags, 0o666), "wb") as log:
        log.write(f"[stagebot] {text}\n".encode(errors="replace"))
