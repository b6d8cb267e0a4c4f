"""The Jenkinsfile's shell steps.

The job runs detached from all of them. Jenkins aborts a step by signalling every process below it or with its
cookie, and a test that died of that would be reported as a crash.
"""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from pipelines.executors.local.job import LocalJob
from pipelines.executors.variables import job_variables
from pipelines.worker.error_lines import first_line
from pipelines.worker.errors import JobError, StoppedError
from pipelines.worker.protocol.codec import ReportError, read_report, spec_to_json, write_report
from pipelines.worker.protocol.model import ARTIFACTS_FOLDER, LOG_FILE, JobReport
from pipelines.worker.redaction import job_redactor
from pipelines.worker.workspace.folder import START_SCRIPT, remove, seconds_left

from . import container, gpus, results, source
from .archive import ARCHIVE_FILE, ArchiveError, unpack
from .order import Site

_COOKIES = ("JENKINS_NODE_COOKIE", "JENKINS_SERVER_COOKIE", "HUDSON_COOKIE", "HUDSON_SERVER_COOKIE")
_TICK_SECONDS = 0.1
_EXPIRY_CHECK_SECONDS = 1
# Longer than a worker takes to stop, or to be killed.
_STOP_SECONDS = 120


def fetch(site: Site) -> None:
    # Builds that lost their agent, or were killed, could not clean up after themselves.
    for folder in site.folder.parent.glob("build-*"):
        if folder != site.folder and not folder.name.endswith("@tmp"):
            _clear_away(Site(folder))
    site.control.mkdir(parents=True)
    source.fetch(site)


def start(site: Site) -> None:
    job = LocalJob(site.control)
    if job.exists:
        return
    spec = dataclasses.replace(site.order.spec, local_repository=str(site.source))
    _receive_needs(site)
    locks = gpus.reserve(spec, patience=site.order.queue_seconds)
    devices = ",".join(locks)
    if spec.image:
        container.create(site, devices)
        (site.output / "spec.json").write_text(spec_to_json(spec), encoding="utf-8")
    job.start(
        spec,
        script=site.bundle if spec.image else START_SCRIPT,
        workspace=site.workspace,
        variables={**_detached_variables(), "CUDA_VISIBLE_DEVICES": devices},
        locks=list(locks.values()),
    )


def follow(site: Site) -> None:
    """Copy the job's log to the console until the job ends."""
    job = LocalJob(site.control)
    # An abort may be the last that this agent hears of the build.
    signal.signal(signal.SIGTERM, lambda *_: job.cancel())
    offsets = dict.fromkeys(results.logs(site), 0)
    running = True
    while running:
        if running := job.poll() == "running":
            time.sleep(_TICK_SECONDS)
        for path, offset in offsets.items():
            if log := results.open_plain(path):
                with log:
                    log.seek(offset)
                    while text := log.read(2**16):
                        offsets[path] += sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()


def finish(site: Site) -> None:
    _end(site)
    if site.order.spec.image and not _kept_seconds(site):
        container.remove(site)
    sys.exit(0 if results.gather(site).complete else 1)


def clean(site: Site) -> None:
    if not _kept_seconds(site):
        _clear_away(site)
        return
    subprocess.Popen(
        [sys.executable, "-I", "-S", site.bundle, "expire"],
        cwd="/",
        env=_detached_variables(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def expire(site: Site) -> None:
    deadline = time.monotonic() + _kept_seconds(site)
    # The worker's own timer removes a workspace early that outgrows its cap.
    while time.monotonic() < deadline and seconds_left(site.workspace):
        time.sleep(_EXPIRY_CHECK_SECONDS)
    _remove(site)


def _receive_needs(site: Site) -> None:
    """What cannot be unpacked is left out, and the worker then reports it as gone."""
    for job, number in site.order.needs.items():
        copied, output = site.folder / "needs" / str(number), site.outputs / job
        with contextlib.suppress(ReportError, ArchiveError):
            if (report := read_report(copied)) and report.job == job:
                output.mkdir(parents=True)
                if report.artifacts:
                    unpack(copied / ARCHIVE_FILE, report.artifacts, output / ARTIFACTS_FOLDER)
                write_report(output, report)
        remove(copied)


def _detached_variables() -> dict[str, str]:
    variables = job_variables(os.environ, secrets=(), pass_env=None)
    return {name: value for name, value in variables.items() if name not in _COOKIES}


def _kept_seconds(site: Site) -> float:
    # The job could have written any time there.
    allowed = site.order.spec.debug_seconds
    return allowed and min(seconds_left(site.workspace), allowed)


def _end(site: Site) -> None:
    job = LocalJob(site.control)
    job.cancel()
    deadline = time.monotonic() + _STOP_SECONDS
    while job.poll() == "running" and time.monotonic() < deadline:
        time.sleep(_TICK_SECONDS)


def _clear_away(site: Site) -> None:
    """End a build's job and remove its folder, unless that is kept for debugging."""
    try:
        if not _kept_seconds(site):
            _end(site)
            _remove(site)
    except (OSError, ValueError):
        # It has no order that can be read, so it never started a job.
        remove(site.folder)


def _remove(site: Site) -> None:
    if site.order.spec.image:
        container.remove(site)
    remove(site.folder)
    # Jenkins keeps its own files for a folder's steps beside it.
    with contextlib.suppress(OSError):
        site.folder.with_name(f"{site.folder.name}@tmp").rmdir()


def _give_up(site: Site, reason: str) -> None:
    """End the job before it has started. The later steps find its report, and only publish that."""
    spec, reason = site.order.spec, job_redactor().text(reason)
    with (site.control / LOG_FILE).open("a", encoding="utf-8") as log:
        log.write(f"[stagebot] {reason}\n")
    report = JobReport(job=spec.id, commit=spec.commit, error=first_line(reason), infrastructure=True)
    write_report(site.control, report)


def main() -> None:
    """Run as `python3 BUILD/bundle STEP`."""
    steps = {step.__name__: step for step in (fetch, start, follow, finish, clean, expire)}
    # LocalJob starts a worker with the word `job`.
    steps |= {"job": container.attend, "contained": container.work}
    site = Site(Path(sys.argv[0]).resolve().parent)
    try:
        steps[sys.argv[1]](site)
    except StoppedError:
        sys.exit(1)
    except JobError as error:
        _give_up(site, str(error))
