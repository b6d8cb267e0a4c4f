"""Downloads the files of finished builds. Each build has its own thread, so a slow one blocks no other."""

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
from pipelines.executors.jenkins.http_client import JenkinsClient, copy_body
from pipelines.executors.jenkins.output_folders import MAX_LOG_BYTES, OutputFolders
from pipelines.executors.jenkins.timings import Timings
from pipelines.worker.atomic_write import replacing
from pipelines.worker.protocol.codec import MAX_REPORT_BYTES, ReportError, read_report
from pipelines.worker.protocol.spec_and_report import (
    ARTIFACTS_FOLDER,
    JUNIT_FILE,
    LOG_FILE,
    REPORT_FILE,
    STOPPED,
    JobReport,
    Machine,
)

log = logging.getLogger(__name__)

_LIMITS = {
    REPORT_FILE: MAX_REPORT_BYTES,
    JUNIT_FILE: MAX_REPORT_BYTES,
    LOG_FILE: MAX_LOG_BYTES,
    ARCHIVE_FILE: MAX_ARCHIVE_BYTES,
}
_MAX_THREADS = 64
# Give up only after 8 failures too, since one outage can use up `download_timeout`.
_MIN_FAILURES = 8


@dataclasses.dataclass
class _Download:
    first_try: float
    thread: threading.Thread | None = None
    failures: int = 0
    due: float = -math.inf

    @property
    def active(self) -> bool:
        return self.thread is not None and self.thread.is_alive()


class Downloader:
    def __init__(self, client: JenkinsClient, outputs: OutputFolders, timings: Timings):
        self._client = client
        self._outputs = outputs
        self._timings = timings
        self._downloads: dict[str, _Download] = {}

    def advance(self, builds: Iterable[Build]) -> None:
        """Start the downloads that are due. A job's folder becomes final when its download ends."""
        now = time.monotonic()
        self._downloads = {
            job: download for job, download in self._downloads.items() if download.active or download.failures
        }
        room = _MAX_THREADS - sum(download.active for download in self._downloads.values())
        threads: list[threading.Thread] = []
        for build in builds:
            if len(threads) >= room:
                break
            download = self._downloads.setdefault(build.job, _Download(first_try=now))
            if not download.active and now >= download.due and not self._outputs.ended(build.job):
                # A daemon, so that a large file does not delay the service's exit.
                download.thread = threading.Thread(target=self._try, args=(build, download), daemon=True)
                download.thread.start()
                threads.append(download.thread)
        for thread in threads:
            thread.join(max(0, now + self._timings.download_wait - time.monotonic()))

    def _try(self, build: Build, download: _Download) -> None:
        draft = self._outputs.folder(build.job) / f".build-{build.number}"
        try:
            self._collect(build, draft)
        except Exception as error:
            log.warning("the files of job %s were not downloaded: %s", build.job, error)
            download.failures += 1
            now = time.monotonic()
            download.due = now + self._timings.poll_interval * min(2 ** (download.failures - 1), 60)
            if download.failures < _MIN_FAILURES or now < download.first_try + self._timings.download_timeout:
                return
            shutil.rmtree(draft, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._outputs.end(_failed(build, f"the build's files cannot be downloaded: {error}"))
        download.failures = 0
        shutil.rmtree(draft, ignore_errors=True)

    def _collect(self, build: Build, draft: Path) -> None:
        """Download into `draft`. Files that an earlier try left there are complete, and are kept."""
        path = f"{self._client.job}{build.number}/"
        draft.mkdir(parents=True, exist_ok=True)
        # A 404 could come from a proxy, so only the build's artifact list can show that a file is absent.
        listed = self._client.read(path, "artifacts[relativePath]{0,20}")["artifacts"]
        names = {row["relativePath"] for row in listed}
        log_source = f"artifact/{LOG_FILE}" if LOG_FILE in names else "logText/progressiveText"
        self._fetch(path + log_source, draft / LOG_FILE)
        if JUNIT_FILE in names:
            # If it is too large, a new one is made from the report.
            with contextlib.suppress(ReportError):
                self._fetch(f"{path}artifact/{JUNIT_FILE}", draft / JUNIT_FILE)
        try:
            for name in sorted(names & {REPORT_FILE, ARCHIVE_FILE}):
                self._fetch(f"{path}artifact/{name}", draft / name)
            report = self._report(build, draft)
        except (ReportError, ArchiveError) as error:
            reason = str(error).removeprefix(f"{draft}/")
            report = _failed(build, f"the build's results cannot be used: {reason}")
        else:
            if (draft / JUNIT_FILE).exists():
                (draft / JUNIT_FILE).replace(draft.parent / JUNIT_FILE)
        self._outputs.end(report, log=draft / LOG_FILE)

    def _fetch(self, source: str, target: Path) -> None:
        """Download a file unless it is already there. Past its limit, cut a log and refuse any other."""
        limit = _LIMITS[target.name]
        if target.exists():
            return
        # An artifact manager plugin can redirect the request to its own storage.
        with (
            self._client.get(source, follow=True) as response,
            replacing(target) as partial,
            partial.open("wb") as file,
        ):
            announced = int(response.headers.get("Content-Length", 0))
            if target.name == LOG_FILE:
                copy_body(response, file, limit=limit)
            elif announced > limit or not copy_body(response, file, limit=limit):
                raise ReportError(f"{target.name} is larger than {limit // 2**20} MiB")

    def _report(self, build: Build, draft: Path) -> JobReport:
        report = read_report(draft) or JobReport(job=build.job, commit=build.commit)
        if (report.job, report.commit) != (build.job, build.commit):
            raise ReportError("the report is of another job or commit")
        if report.artifacts:
            unpack(draft / ARCHIVE_FILE, report.artifacts, draft.parent / ARTIFACTS_FOLDER)
        # Use the agent's name in Jenkins: exclusions go by it, and the commit's code cannot forge it.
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
    machine = Machine(node=build.agent)
    return JobReport(job=build.job, commit=build.commit, error=error, infrastructure=True, machine=machine)
