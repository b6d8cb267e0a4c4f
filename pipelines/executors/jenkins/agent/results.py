"""Collects the files that Jenkins archives. Links in the job's output folder are never followed."""

import contextlib
import dataclasses
import shutil
from pathlib import Path
from typing import BinaryIO

from pipelines.worker.protocol.codec import ReportError, open_regular_file, read_report, write_report
from pipelines.worker.protocol.spec_and_report import ARTIFACTS_FOLDER, JUNIT_FILE, LOG_FILE, JobReport

from . import container
from .archive import ARCHIVE_FILE, ArchiveError, pack
from .build_folder import BuildFolder


def gather(build: BuildFolder) -> JobReport:
    """Fill the results folder of a job that has ended or never started, and return its report."""
    spec = build.request.spec
    shutil.rmtree(build.results, ignore_errors=True)
    build.results.mkdir()
    try:
        report = _report(build)
        if report.artifacts:
            pack(build.output / ARTIFACTS_FOLDER, report.artifacts, build.results / ARCHIVE_FILE)
    except (ReportError, ArchiveError) as error:
        problem = f"the job's results cannot be used: {error}"
        report = JobReport(job=spec.id, commit=spec.commit, error=problem, infrastructure=True)
    if spec.image and report.debug_command:
        report = dataclasses.replace(report, debug_command=container.debug_command(build))
    write_report(build.results, report)
    for name, sources in ((LOG_FILE, logs(build)), (JUNIT_FILE, [build.output / JUNIT_FILE])):
        for source in filter(None, map(open_if_regular, sources)):
            with source, (build.results / name).open("ab") as target:
                shutil.copyfileobj(source, target)
    return report


def logs(build: BuildFolder) -> list[Path]:
    return [folder / LOG_FILE for folder in dict.fromkeys([build.control, build.output])]


def open_if_regular(path: Path) -> BinaryIO | None:
    with contextlib.suppress(OSError, ValueError):
        return open_regular_file(path)
    return None


def _report(build: BuildFolder) -> JobReport:
    spec = build.request.spec
    report = read_report(build.output) or JobReport(job=spec.id, commit=spec.commit)
    # `control` has the errors from before the container started. Without a container it is `output`.
    if not report.complete and report.error is None and (outside := read_report(build.control)):
        return dataclasses.replace(report, error=outside.error, infrastructure=outside.infrastructure)
    return report
