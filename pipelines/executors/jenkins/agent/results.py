"""Gathers what Jenkins archives. The job could write to its output, so no link in there is followed."""

import contextlib
import dataclasses
import os
import shutil
import stat
from pathlib import Path
from typing import BinaryIO

from pipelines.worker.protocol.codec import ReportError, read_report, write_report
from pipelines.worker.protocol.model import ARTIFACTS_FOLDER, JUNIT_FILE, LOG_FILE, JobReport

from . import container
from .archive import ARCHIVE_FILE, ArchiveError, pack
from .order import Site


def gather(site: Site) -> JobReport:
    """Fill the results folder of a job that has ended or never started, and give its report."""
    spec = site.order.spec
    shutil.rmtree(site.results, ignore_errors=True)
    site.results.mkdir()
    try:
        report = _report(site)
        if report.artifacts:
            pack(site.output / ARTIFACTS_FOLDER, report.artifacts, site.results / ARCHIVE_FILE)
    except (ReportError, ArchiveError) as error:
        problem = f"the job's results cannot be used: {error}"
        report = JobReport(job=spec.id, commit=spec.commit, error=problem, infrastructure=True)
    if spec.image and report.debug_command:
        report = dataclasses.replace(report, debug_command=container.entering(site))
    write_report(site.results, report)
    for name, sources in ((LOG_FILE, logs(site)), (JUNIT_FILE, [site.output / JUNIT_FILE])):
        for source in filter(None, map(open_plain, sources)):
            with source, (site.results / name).open("ab") as target:
                shutil.copyfileobj(source, target)
    return report


def logs(site: Site) -> list[Path]:
    return [folder / LOG_FILE for folder in dict.fromkeys([site.control, site.output])]


def open_plain(path: Path) -> BinaryIO | None:
    """Open a regular file, and nothing else."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
    return None


def _report(site: Site) -> JobReport:
    spec = site.order.spec
    report = read_report(site.output) or JobReport(job=spec.id, commit=spec.commit)
    # Outside a container the two folders are one.
    if not report.complete and report.error is None and (outside := read_report(site.control)):
        return dataclasses.replace(report, error=outside.error, infrastructure=outside.infrastructure)
    return report
