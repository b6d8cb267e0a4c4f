"""The shell steps that the Jenkinsfile calls.

The job runs detached from these steps. Jenkins aborts a step by signalling its child processes and all that
have its cookie variable, and a test killed that way would be reported as a crash.
"""

import contextlib
import dataclasses
import os
import signal
import sys
import time
from pathlib import Path

from pipelines.executors.job_environment import job_variables
from pipelines.executors.local.job_process import LocalJob
from pipelines.worker.errors import InfrastructureError, JobError
from pipelines.worker.one_line_errors import first_line
from pipelines.worker.protocol.codec import ReportError, read_report, to_json, write_report
from pipelines.worker.protocol.spec_and_report import (
    ARTIFACTS_FOLDER,
    LOG_FILE,
    REPORT_FILE,
    JobReport,
    JobSpec,
)
from pipelines.worker.redaction import job_redactor
from pipelines.worker.workspace.compile_cache import cache_folder, prune_caches
from pipelines.worker.workspace.folder import START_SCRIPT, remove, seconds_left
from pipelines.worker.workspace.installed_software import SoftwareInventory
from pipelines.worker.workspace.interpreters import InterpreterError
from pipelines.worker.workspace.processes import start_detached

from . import container, fetch_commit, gpu_locks, results
from .archive import ARCHIVE_FILE, ArchiveError, unpack
from .build_folder import BuildFolder
from .service_downloads import download

_COOKIES = ("JENKINS_NODE_COOKIE", "JENKINS_SERVER_COOKIE", "HUDSON_COOKIE", "HUDSON_SERVER_COOKIE")
_TICK_SECONDS = 0.1
_EXPIRY_CHECK_SECONDS = 1
# Longer than a worker takes to stop, or to be killed.
_STOP_SECONDS = 120


def fetch(build: BuildFolder) -> None:
    # Clean up after earlier builds that were killed or lost their agent.
    for folder in build.root.parent.glob("build-*"):
        if folder != build.root and not folder.name.endswith("@tmp"):
            _stop_and_remove(BuildFolder(folder))
    build.control.mkdir(parents=True)
    fetch_commit.fetch(build)


def start(build: BuildFolder) -> None:
    job = LocalJob(build.control)
    if job.exists:
        return
    spec = dataclasses.replace(build.request.spec, local_repository=str(build.source))
    # Docker would create a missing folder, and the tests that need its files might then skip.
    if absent := [mount for mount in spec.mounts if not Path(mount).is_dir()]:
        raise InfrastructureError(f"the platform's `mounts` name {absent[0]}, which this agent does not have")
    _unpack_needed_artifacts(build)
    locks = gpu_locks.reserve(spec, wait_seconds=build.request.queue_seconds)
    devices = ",".join(locks)
    if spec.image:
        container.create(build, devices)
        (build.output / "spec.json").write_text(to_json(spec), encoding="utf-8")
    else:
        spec = dataclasses.replace(spec, compile_cache=_compile_cache(build, spec))
    job.start(
        spec,
        script=build.bundle if spec.image else START_SCRIPT,
        workspace=build.workspace,
        variables={**_detached_variables(), "CUDA_VISIBLE_DEVICES": devices},
        locks=list(locks.values()),
    )


def follow(build: BuildFolder) -> None:
    """Copy the job's log to the console until the job ends."""
    job = LocalJob(build.control)
    # Stop the job on an abort, since Jenkins may not run any later step.
    signal.signal(signal.SIGTERM, lambda *_: job.cancel())
    offsets = dict.fromkeys(results.logs(build), 0)
    running = True
    while running:
        if running := job.poll() == "running":
            time.sleep(_TICK_SECONDS)
        for path, offset in offsets.items():
            if log := results.open_if_regular(path):
                with log:
                    log.seek(offset)
                    while text := log.read(2**16):
                        offsets[path] += sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()


def finish(build: BuildFolder) -> None:
    _end(build)
    if build.request.spec.image and not _kept_seconds(build):
        container.remove(build)
    sys.exit(0 if results.gather(build).complete else 1)


def clean(build: BuildFolder) -> None:
    if _kept_seconds(build):
        start_detached([sys.executable, "-I", "-S", build.bundle, "expire"], _detached_variables())
    else:
        _stop_and_remove(build)


def expire(build: BuildFolder) -> None:
    deadline = time.monotonic() + _kept_seconds(build)
    # The worker's own timer removes the workspace early if it grows past its size limit.
    while time.monotonic() < deadline and seconds_left(build.workspace):
        time.sleep(_EXPIRY_CHECK_SECONDS)
    _remove(build)


def _unpack_needed_artifacts(build: BuildFolder) -> None:
    """Skip artifacts that cannot be unpacked. The worker then reports them as gone."""
    request = build.request
    copies = {job: build.root / "needs" / str(number) for job, number in request.needs.items()}
    for job in request.offered_needs:
        copies[job] = build.root / "offered" / job
        for name in (REPORT_FILE, ARCHIVE_FILE):
            download(request, f"{job}/{name}", copies[job] / name)
    for job, copied in copies.items():
        output = build.outputs / job
        with contextlib.suppress(ReportError, ArchiveError):
            if (report := read_report(copied)) and report.job == job:
                output.mkdir(parents=True)
                if report.artifacts:
                    unpack(copied / ARCHIVE_FILE, report.artifacts, output / ARTIFACTS_FOLDER)
                write_report(output, report)
        remove(copied)


def _compile_cache(build: BuildFolder, spec: JobSpec) -> str:
    """Return the cache that the workspace's builds of equal sources share; "" if the packages are unknown."""
    root = build.root.with_name("compile-caches")
    prune_caches(root)
    python = spec.python if spec.python and Path(spec.python).is_absolute() else sys.executable
    try:
        return cache_folder(root, spec, SoftwareInventory().describe(Path(python), _detached_variables()))
    except InterpreterError:
        return ""


def _detached_variables() -> dict[str, str]:
    variables = job_variables(os.environ, secrets=(), pass_env=None)
    return {name: value for name, value in variables.items() if name not in _COOKIES}


def _kept_seconds(build: BuildFolder) -> float:
    # The job can write to the expiry file, so its value is capped.
    allowed = build.request.spec.debug_seconds
    return allowed and min(seconds_left(build.workspace), allowed)


def _end(build: BuildFolder) -> None:
    job = LocalJob(build.control)
    job.cancel()
    deadline = time.monotonic() + _STOP_SECONDS
    while job.poll() == "running" and time.monotonic() < deadline:
        time.sleep(_TICK_SECONDS)


def _stop_and_remove(build: BuildFolder) -> None:
    """End a build's job and remove its folder, unless that is kept for debugging."""
    try:
        if not _kept_seconds(build):
            _end(build)
            _remove(build)
    except (OSError, ValueError):
        # Its request cannot be read, so it never started a job.
        remove(build.root)


def _remove(build: BuildFolder) -> None:
    if build.request.spec.image:
        container.remove(build)
    remove(build.root)
    # Jenkins creates FOLDER@tmp for the steps that run in FOLDER.
    with contextlib.suppress(OSError):
        build.root.with_name(f"{build.root.name}@tmp").rmdir()


def _report_error(build: BuildFolder, reason: str) -> None:
    """Fail the job before it starts. The later steps find this report and only publish it."""
    spec, reason = build.request.spec, job_redactor().text(reason)
    with (build.control / LOG_FILE).open("a", encoding="utf-8") as log:
        log.write(f"[stagebot] {reason}\n")
    report = JobReport(job=spec.id, commit=spec.commit, error=first_line(reason), infrastructure=True)
    write_report(build.control, report)


def main() -> None:
    """Run as `python3 BUILD/bundle STEP`."""
    steps = {step.__name__: step for step in (fetch, start, follow, finish, clean, expire)}
    # `LocalJob.start` passes `job` as the first argument.
    steps |= {"job": container.run_from_agent, "contained": container.work}
    build = BuildFolder(Path(sys.argv[0]).resolve().parent)
    try:
        steps[sys.argv[1]](build)
    except JobError as error:
        _report_error(build, str(error))
