"""Checks what a job reports against what it was told to do. A report is a claim, not yet evidence."""

from dataclasses import replace

from pipelines.planning.verdict import supported
from pipelines.worker.protocol.model import JobReport, JobSpec


def checked(spec: JobSpec, report: JobReport | None, *, stopped: bool) -> JobReport:
    """Give the part of a report that may be stored, with an `error` wherever it falls short of the plan."""
    if report is None:
        return lost(spec, "the job ended without a report")
    if (report.job, report.commit) != (spec.id, spec.commit):
        return lost(spec, "the report is of another job or commit")
    if report.entries and spec.gpus and spec.sm is not None and report.machine.sm != spec.sm:
        return lost(spec, f"the job ran on SM {report.machine.sm}, not on SM {spec.sm}")

    planned = {entry.text: entry for entry in spec.entries}
    entries = {
        entry.entry: supported(
            entry,
            is_command=spec.run is not None,
            narrowed=planned[entry.entry].is_narrowed or spec.is_base_trial,
        )
        for entry in report.entries
        if entry.entry in planned
    }
    error, infrastructure = report.error, report.infrastructure
    if error is not None and not stopped and len(entries) == len(planned):
        # Were its passes kept, the next run would reuse them all and never meet the error again.
        entries = {text: entry for text, entry in entries.items() if entry.outcome in ("failed", "error")}
    elif error is None and not report.complete:
        error, infrastructure = "the job ended before its report was complete", True
    elif error is None and len(entries) < len(planned):
        error = f"the report leaves out {next(text for text in planned if text not in entries)}"
    return replace(report, entries=tuple(entries.values()), error=error, infrastructure=infrastructure)


def lost(spec: JobSpec, error: str) -> JobReport:
    """Stand in for a report that never came or cannot be believed."""
    return JobReport(job=spec.id, commit=spec.commit, error=error, infrastructure=True)
