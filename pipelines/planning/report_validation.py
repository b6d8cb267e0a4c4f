"""Validates a job's report against its spec, before any of it is stored as a result."""

from dataclasses import replace

from pipelines.planning.verdict import verify_outcome
from pipelines.worker.protocol.spec_and_report import JobReport, JobSpec


def validate_report(spec: JobSpec, report: JobReport | None, *, stopped: bool) -> JobReport:
    """Return the part of a report that may be stored, with `error` set if the job did not do all its work."""
    if report is None:
        return lost_report(spec, "the job ended without a report")
    if (report.job, report.commit) != (spec.id, spec.commit):
        return lost_report(spec, "the report is of another job or commit")
    if report.entries and spec.gpus and spec.sm is not None and report.machine.sm != spec.sm:
        return lost_report(spec, f"the job ran on SM {report.machine.sm}, not on SM {spec.sm}")

    planned = {entry.text: entry for entry in spec.entries}
    entries = {
        entry.entry: verify_outcome(
            entry,
            is_command=spec.run is not None,
            narrowed=planned[entry.entry].is_narrowed
            or bool(planned[entry.entry].within)
            or spec.is_base_trial,
        )
        for entry in report.entries
        if entry.entry in planned
    }
    error, infrastructure = report.error, report.infrastructure
    if error is not None and not stopped and len(entries) == len(planned):
        # Drop the passes. Otherwise the next run would reuse them all, and the job's error would vanish.
        entries = {text: entry for text, entry in entries.items() if entry.outcome in ("failed", "error")}
    elif error is None and not report.complete:
        error, infrastructure = "the job ended before its report was complete", True
    elif error is None and len(entries) < len(planned):
        error = f"the report leaves out {next(text for text in planned if text not in entries)}"
    return replace(report, entries=tuple(entries.values()), error=error, infrastructure=infrastructure)


def lost_report(spec: JobSpec, error: str) -> JobReport:
    """Return an infrastructure error in place of a report that is missing or cannot be trusted."""
    return JobReport(job=spec.id, commit=spec.commit, error=error, infrastructure=True)
