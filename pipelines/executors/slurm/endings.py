"""Makes a job's output final, and says in its report what the worker could not."""

import contextlib
import os
from dataclasses import replace

from pipelines.executors.slurm.commands import Row
from pipelines.executors.slurm.debugging import open_for_debugging
from pipelines.executors.slurm.folder import Exit, JobFolder, Stop, Ticket
from pipelines.worker.protocol.codec import ReportError, read_report, write_report
from pipelines.worker.protocol.model import LOG_FILE, STOPPED, JobReport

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


def explain(row: Row | None, *, claimed: bool) -> tuple[str, bool]:
    """Say why Slurm ended a job before its worker was done, and whether the machine is to blame."""
    if row and row.state in _REASONS:
        return _REASONS[row.state], row.state != "TIMEOUT"
    if claimed:
        return "Slurm ended the job" if row else "Slurm has forgotten the job, which did not finish", True
    if row is None:
        return "Slurm has forgotten the job, whose worker never started", True
    return (
        f"the worker did not start on {row.node} ({row.state}, {row.reason}): "
        "the nodes need stagebot's home and the worker's Python, at the same paths",
        True,
    )


def conclude(folder: JobFolder, ticket: Ticket, *, node: str = "") -> None:
    """End a job of which nothing runs any more. `node` is where Slurm tried to start it."""
    # Whoever reads a spoiled report is told what is wrong with it.
    with contextlib.suppress(ReportError):
        written = read_report(folder.path)
        report = written or JobReport(job=folder.path.name, commit=ticket.commit)
        report = amended(report, folder.read_exit(), folder.read_stop())
        if report.error and (written is None or report.error != written.error):
            _log(folder, report.error)
        # `--exclude` knows a node by Slurm's name for it, which need not be its host name.
        claim = folder.read_claim()
        if node := claim.node if claim else node:
            report = replace(report, machine=replace(report.machine, node=node))
        if report.debug_command:
            report = replace(report, debug_command=open_for_debugging(folder.workspace, ticket))
        if report != written:
            write_report(folder.path, report)
    folder.mark_ended()


def amended(report: JobReport, ending: Exit | None, stop: Stop | None) -> JobReport:
    disturbed = ending is None or ending.signalled
    proven = tuple(entry for entry in report.entries if entry.outcome not in ("failed", "error"))
    if report.complete and (not disturbed or proven == report.entries):
        return report
    if not disturbed and report.error not in (None, STOPPED):
        return report
    if stop is None:
        return report if report.error else replace(report, error="the job's worker died", infrastructure=True)
    # A test that Slurm killed or froze must not be held against the commit.
    entries = proven if disturbed or stop.infrastructure else report.entries
    return replace(
        report, complete=False, error=stop.reason, infrastructure=stop.infrastructure, entries=entries
    )


def _log(folder: JobFolder, text: str) -> None:
    # The job could have left a link or a named pipe in the log's place.
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with contextlib.suppress(OSError), os.fdopen(os.open(folder.path / LOG_FILE, flags, 0o666), "wb") as log:
        log.write(f"[stagebot] {text}\n".encode(errors="replace"))
