"""Holds a job back until its commit's submodules and LFS files are in the mirror."""

from bot.service.context import ServiceContext
from bot.service.dispatch.job_reports import store_report
from pipelines.planning.report_validation import lost_report
from pipelines.worker.errors import JobError
from pipelines.worker.protocol.spec_and_report import JobSpec


def has_sources(context: ServiceContext, spec: JobSpec) -> bool:
    """Return whether the job can start. If its files cannot be fetched, end it before it takes a GPU."""
    # An agent cannot read the mirror, and fetches them itself.
    if (spec.executor or context.settings.executor) == "jenkins":
        return True
    try:
        return context.prefetched(spec)
    except JobError as error:
        store_report(context, spec.id, lost_report(spec, str(error)))
        return False
