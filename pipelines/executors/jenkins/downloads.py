"""Brings finished builds' files to this machine, each in a thread, so that none holds up another."""

import contextlib
import dataclasses
import logging
import math
import shutil
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from pipelines.executors.jenkins.agent.archive import ARCHIVE_FILE, MAX_ARCHIVE_BYTES, ArchiveError, unpack
from pipelines.executors.jenkins.build_cache import Build
from pipelines.executors.jenkins.client import Client, copy_body
from pipelines.executors.jenkins.outputs import MAX_LOG_BYTES, Outputs
from pipelines.executors.jenkins.pace import Pace
from pipelines.worker.protocol.codec import MAX_REPORT_BYTES, ReportError, read_report
from pipelines.worker.protocol.model import (
    ARTIFACTS_FOLDER,
    JUNIT_FILE,
    LOG_FILE,
    REPORT_FILE,
    STOPPED,
    JobReport,
)

log = logging.getLogger(__name__)

_LIMITS = {
    REPORT_FILE: MAX_REPORT_BYTES,
    JUNIT_FILE: MAX_REPORT_BYTES,
    LOG_FILE: MAX_LOG_BYTES,
    ARCHIVE_FILE: MAX_ARCHIVE_BYTES,
}
# Downloads that take longer than _SLOW_SECONDS make room for new ones, up to _MAX_THREADS in all.
_QUICK_THREADS = 16
_SLOW_SECONDS = 2
_MAX_THREADS = 64
# An outage alone can use up the patience, so giving up takes this many failures too.
_MIN_FAILURES = 8


@dataclasses.dataclass
class _Download:
    first_try: float
    thread: threading.Thread | None = None
    started: float = -math.inf
    failures: int = 0
    due: float = -math.inf

    @property
    def active(self) -> bool:
        return self.thread is not None and self.thread.is_alive()


class Downloads:
    def __init__(self, client: Client, outputs: Outputs, pace: Pace):
        self._client = client
        self._outputs = outputs
        self._pace = pace
        self._downloads: dict[str, _Download] = {}

    def advance(self, builds: Iterable[Build]) -> None:
        """Start what is due for these finished builds. Each job's folder is final when its own is done."""
        now = time.monotonic()
        self._downloads = {job: one for job, one in self._downloads.items() if one.active or one.failures}
        active = [one for one in self._downloads.values() if one.active]
        quick = sum(one.started > now - _SLOW_SECONDS for one in active)
        room = min(_QUICK_THREADS - quick, _MAX_THREADS - len(active))
        threads: list[threading.Thread] = []
        for build in builds:
            if len(threads) >= room:
                break
            one = self._downloads.setdefault(build.job, _Download(first_try=now))
            if not one.active and now >= one.due and not self._outputs.ended(build.job):
                # A daemon, so that a large file does not delay the service's exit.
                one.thread = threading.Thread(target=self._try, args=(build, one), daemon=True)
                one.started = now
                one.thread.start()
                threads.append(one.thread)
        for thread in threads:
            thread.join(max(0, now + self._pace.download_wait - time.monotonic()))

    def _try(self, build: Build, download: _Download) -> None:
        draft = self._outputs.folder(build.job) / f".build-{build.number}"
        try:
            self._collect(build, draft)
        except Exception as error:
            log.warning("the files of job %s were not downloaded: %s", build.job, error)
            download.failures += 1
            now = time.monotonic()
            download.due = now + self._pace.look * min(2 ** (download.failures - 1), 60)
            if download.failures < _MIN_FAILURES or now < download.first_try + self._pace.download_patience:
                return
            shutil.rmtree(draft, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._outputs.end(_failed(build, f"the build's files cannot be downloaded: {error}"))
        download.failures = 0
        shutil.rmtree(draft, ignore_errors=True)

    def _collect(self, build: Build, draft: Path) -> None:
        """What an earlier try left in `draft` is whole, and is not fetched again."""
        path = f"{self._client.job}{build.number}/"
        draft.mkdir(parents=True, exist_ok=True)
        # A 404 can be a proxy's, so only the build's own list says that a file does not exist.
        listed = self._client.read(path, "artifacts[relativePath]{0,20}")["artifacts"]
        names = {row["relativePath"] for row in listed}
        sources = {name: f"{path}artifact/{name}" for name in _LIMITS if name in names}
        sources.setdefault(LOG_FILE, f"{path}logText/progressiveText")
        oversized = [
            name for name, source in sources.items() if not self._fetch(source, draft / name, _LIMITS[name])
        ]
        try:
            report = self._report(build, draft, oversized)
        except (ReportError, ArchiveError) as error:
            reason = str(error).removeprefix(f"{draft}/")
            report = _failed(build, f"the build's results cannot be used: {reason}")
        else:
            if (draft / JUNIT_FILE).exists():
                (draft / JUNIT_FILE).replace(draft.parent / JUNIT_FILE)
        self._outputs.end(report, log=draft / LOG_FILE)

    def _fetch(self, source: str, target: Path, limit: int) -> bool:
        """Say whether the file is within its limit. Of a longer log, the beginning is kept."""
        if target.exists():
            return True
        partial = target.with_suffix(".partial")
        # An artifact manager can send the request on to its own store.
        with self._client.get(source, follow=True) as response, partial.open("wb") as file:
            announced = int(response.headers.get("Content-Length", 0))
            if target.name == LOG_FILE:
                copy_body(response, file, limit=limit)
            elif announced > limit or not copy_body(response, file, limit=limit):
                return False
        partial.replace(target)
        return True

    def _report(self, build: Build, draft: Path, oversized: list[str]) -> JobReport:
        if name := next((name for name in oversized if name != JUNIT_FILE), None):
            raise ReportError(f"{name} is larger than {_LIMITS[name] // 2**20} MiB")
        report = read_report(draft) or JobReport(job=build.job, commit=build.commit)
        if (report.job, report.commit) != (build.job, build.commit):
            raise ReportError("the report is of another job or commit")
        if report.artifacts:
            unpack(draft / ARCHIVE_FILE, report.artifacts, draft.parent / ARTIFACTS_FOLDER)
        # Nodes are avoided by their names in Jenkins, which the commit's code cannot forge.
        machine = dataclasses.replace(report.machine, node=build.agent)
        command = report.debug_command and f"{report.debug_command}  # on the agent {build.agent}"
        report = dataclasses.replace(report, machine=machine, debug_command=command)
        if report.complete or report.error not in (None, STOPPED):
            return report
        if self._outputs.cancelled(build.job):
            return dataclasses.replace(report, error=STOPPED, infrastructure=False)
        return dataclasses.replace(report, error=_explain(build), infrastructure=True)


def _explain(build: Build) -> str:
    if build.problem:
        return build.problem
    if build.result == "ABORTED":
        return f"build {build.number} was aborted in Jenkins"
    return f"build {build.number} ended in Jenkins with {build.result} before the job did"


def _failed(build: Build, error: str) -> JobReport:
    report = JobReport(job=build.job, commit=build.commit, error=error, infrastructure=True)
    return dataclasses.replace(report, machine=dataclasses.replace(report.machine, node=build.agent))
