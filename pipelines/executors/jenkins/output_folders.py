"""The jobs' output folders on this machine. They are a cache that any replica can refill from Jenkins."""

import io
import shutil
import threading
import time
from pathlib import Path

from pipelines.executors.helpers import job_folder
from pipelines.executors.jenkins.http_client import JenkinsClient, copy_body
from pipelines.executors.jenkins.offers import OFFER_FOLDER
from pipelines.executors.jenkins.timings import Timings
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.codec import write_report
from pipelines.worker.protocol.junit_writer import junit_xml
from pipelines.worker.protocol.spec_and_report import JUNIT_FILE, LOG_FILE, JobReport, TestReport
from pipelines.worker.workspace.log import MAX_HEAD_BYTES, MAX_TAIL_BYTES

MAX_LOG_BYTES = MAX_HEAD_BYTES + 2 * MAX_TAIL_BYTES


class OutputFolders:
    def __init__(self, home: Path, client: JenkinsClient, timings: Timings):
        self._home = home
        self._client = client
        self._timings = timings
        # Stops late console output from being appended to a log that is already final.
        self._lock = threading.Lock()
        # By job: the next console offset to fetch, and when that is due.
        self._consoles: dict[str, tuple[int, float]] = {}

    def folder(self, job: str) -> Path:
        return job_folder(self._home, job)

    def ended(self, job: str) -> bool:
        return (self.folder(job) / ".ended").exists()

    def cancelled(self, job: str) -> bool:
        return (self.folder(job) / ".cancelled").exists()

    def note_cancelled(self, job: str) -> None:
        self.folder(job).mkdir(parents=True, exist_ok=True)
        (self.folder(job) / ".cancelled").touch()

    def end(self, report: JobReport, *, log: Path | None = None) -> None:
        """Make a job's folder final, with `log` moved into it."""
        folder = self.folder(report.job)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(folder / OFFER_FOLDER, ignore_errors=True)
        write_report(folder, report)
        if not (folder / JUNIT_FILE).exists():
            tests = [test for entry in report.entries for test in entry.tests]
            if report.error:
                tests.append(TestReport(id=report.job, outcome="failed", message=report.error))
            write_atomically(folder / JUNIT_FILE, junit_xml({report.job: tests}))
        with self._lock:
            if log:
                log.replace(folder / LOG_FILE)
            else:
                write_atomically(folder / LOG_FILE, f"[stagebot] {report.error}\n")
            (folder / ".ended").touch()
            self._consoles.pop(report.job, None)

    def follow_console(self, job: str, number: int) -> None:
        """Append the build's new console output to the job's log."""
        path = self.folder(job) / LOG_FILE
        with self._lock:
            start, due = self._consoles.get(job, (0, 0))
            if time.monotonic() < due or start >= MAX_LOG_BYTES or self.ended(job):
                return
            claim = self._consoles[job] = (start, time.monotonic() + self._timings.poll_interval)
        text = io.BytesIO()
        source = f"{self._client.job}{number}/logText/progressiveText"
        with self._client.get(source, {"start": str(start)}) as response:
            whole = copy_body(response, text, limit=MAX_LOG_BYTES - start)
            end = int(response.headers["X-Text-Size"]) if whole else MAX_LOG_BYTES
        with self._lock:
            if self._consoles.get(job) is claim:
                path.parent.mkdir(parents=True, exist_ok=True)
                # If the offset is past the end, Jenkins sends the console from the beginning.
                with path.open("ab" if 0 < start <= end else "wb") as file:
                    file.write(text.getvalue())
                self._consoles[job] = (end, claim[1])
