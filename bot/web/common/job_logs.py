"""Reads a job's log in parts, also while the job is running."""

import codecs
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.redaction import displayable
from bot.store.models.pipelines import JobState
from bot.web.common.job_files import JobFile
from pipelines.executors.base import Executor, ExecutorError
from pipelines.worker.protocol.spec_and_report import LOG_FILE
from pipelines.worker.redaction import Redactor

log = logging.getLogger(__name__)

PART_BYTES = 128 * 2**10
_FETCH_EVERY = timedelta(seconds=2)
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True, kw_only=True)
class LogPart:
    """Bytes `start` to `end` of a log, as text. Ask again from `end` while it is below `size` or `live`."""

    text: str
    start: int
    end: int
    size: int
    live: bool


class JobLogs:
    def __init__(self, *, executor: Executor, redactor: Redactor, clock: Callable[[], datetime]) -> None:
        self._executor = executor
        self._redactor = redactor
        self._clock = clock
        self._fetched: dict[str, datetime] = {}
        self._fetching = threading.Lock()

    def open(self, job: str, state: JobState) -> JobFile:
        """Open the log as far as it has been written. Raise `OSError` if there is none."""
        if state == "submitted":
            self._fetch(job)
        return JobFile(self._executor.output(job), LOG_FILE, self._redactor, growing=state != "ended")

    def part(self, job: str, state: JobState, start: int | None) -> LogPart:
        """Return up to 128 KiB from `start`, or without it the last whole lines. A missing log is empty."""
        live = state != "ended"
        try:
            file = self.open(job, state)
        except OSError:
            return LogPart(text="", start=0, end=0, size=0, live=live)
        with file:
            first = max(0, file.size - PART_BYTES) if start is None else min(start, file.size)
            end = min(first + PART_BYTES, file.size)
            data = file.read(first, end)
        if start is None and first:
            data = data.partition(b"\n")[2] or data.lstrip(_CONTINUATION_BYTES)
            first = end - len(data)
        # An incomplete UTF-8 character at the end is left for the next part.
        text, used = codecs.utf_8_decode(data, "replace", end == file.size and not live)
        return LogPart(
            text=displayable(self._redactor, text), start=first, end=first + used, size=file.size, live=live
        )

    def _fetch(self, job: str) -> None:
        """Fetch the log from the executor, at most every 2 seconds. Skip it if another fetch is under way."""
        if not self._fetching.acquire(blocking=False):
            return
        try:
            now = self._clock()
            self._fetched = {other: at for other, at in self._fetched.items() if now - at < _FETCH_EVERY}
            if job not in self._fetched:
                self._fetched[job] = now
                self._executor.fetch_log(job)
        except ExecutorError as error:
            log.warning("the log of job %s could not be fetched: %s", job, error)
        finally:
            self._fetching.release()
