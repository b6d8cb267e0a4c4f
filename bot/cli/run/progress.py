"""Shows a running pipeline on standard error: a live table on a terminal, or else a line per state change."""

import codecs
import sys
import time
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from bot.cli.common.rendering import STATE_COLOURS
from bot.cli.run.job_activity import JobActivity
from bot.redaction import redactor_for
from bot.replies.markup import duration, one_line
from bot.replies.stage_table import details_of, state_of
from bot.service.context import ServiceContext
from bot.store.jobs import live_jobs
from bot.store.models import Change, Job
from bot.views import PipelineView, ShardView
from pipelines.worker.printable import printable
from pipelines.worker.protocol.codec import ReportError, read_report
from pipelines.worker.protocol.spec_and_report import LOG_FILE
from pipelines.worker.redaction import MaskedStream, Redactor

_REDRAW_SECONDS = 0.25
_ON_BASE = {"cause": "to find the cause", "comparison": "to list its tests"}


class RunProgress:
    def __init__(self, context: ServiceContext, view: PipelineView, *, stream_logs: bool) -> None:
        self._context = context
        self._executor = context.executor
        self._redactor = redactor_for(context.settings.secrets)
        self._stream_logs = stream_logs
        self._states: dict[str, str] = {}
        self._activities: dict[str, JobActivity] = {}
        self._logs: dict[str, _FollowedLog] = {}
        self._drawn = 0.0
        console = Console(stderr=True)
        use_table = console.is_terminal and not stream_logs
        self._live = Live(console=console, auto_refresh=False, transient=True) if use_table else None
        _write(context.style.triggered(view) + "\n")

    def __enter__(self) -> "RunProgress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
        for log in self._logs.values():
            log.copy(final=True)

    def show(self, view: PipelineView) -> None:
        for shard in view.shards:
            for job in shard.jobs if self._stream_logs else ():
                if job not in self._logs:
                    self._logs[job] = _FollowedLog(self._executor.output(job) / LOG_FILE, self._redactor)
                self._logs[job].copy()
            if self._states.get(shard.name, "planned") != shard.state and not self._live:
                details = self._redactor.text(details_of(shard) or shard.note)
                _write(f"{shard.name}: {state_of(shard)} ({details})\n")
            self._states[shard.name] = shard.state
        if self._live and time.monotonic() > self._drawn + _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            with suppress(OSError):
                self._live.update(self._table(view, self._live.console.height), refresh=True)

    def _table(self, view: PipelineView, height: int) -> Table:
        with self._context.database.read() as session:
            jobs = live_jobs(session, session.get_one(Change, self._context.terminal_change))
        own = {job.shard: job for job in jobs if job.purpose == "verdict" and job.state == "submitted"}
        rows = [
            (shard.name, state_of(shard), self._details(shard, own.get(shard.name))) for shard in view.shards
        ]
        for job in jobs:
            if job.purpose in _ON_BASE:
                running = job.state == "submitted"
                details = ", ".join([_ON_BASE[job.purpose], *(self._activity(job) if running else ())])
                rows.append((f"{job.shard} on the base", "running" if running else "waiting", details))
        if len(rows) >= height:
            rows.sort(key=lambda row: row[1] != "running")
        table = Table.grid(padding=(0, 2))
        for name, state, details in rows:
            shown = one_line(self._redactor.text(details))
            table.add_row(Text(one_line(name)), Text(state, STATE_COLOURS.get(state, "dim")), Text(shown))
        return table

    def _details(self, shard: ShardView, job: Job | None) -> str:
        if shard.state != "running" or job is None:
            return details_of(shard)
        to_run = {entry.entry for entry in shard.entries if entry.action == "run"}
        outcomes = {entry.entry: entry.outcome for entry in shard.entries if entry.outcome}
        with suppress(ReportError):
            report = read_report(self._executor.output(job.id))
            outcomes |= {entry.entry: entry.outcome for entry in (report.entries if report else ())}
        ended = [outcome for entry, outcome in outcomes.items() if entry in to_run]
        failed = sum(outcome in ("failed", "error") for outcome in ended)
        parts = [f"{len(ended)} of {len(to_run)} done", *([f"{failed} failed"] if failed else [])]
        return ", ".join([*parts, *self._activity(job)])

    def _activity(self, job: Job) -> list[str]:
        if job.id not in self._activities:
            self._activities[job.id] = JobActivity(self._executor.output(job.id) / LOG_FILE)
        assert job.submitted_at is not None
        seconds = (self._context.now() - job.submitted_at).total_seconds()
        again = [f"try {job.attempt} after a lost job"] if job.attempt > 1 else []
        return [*again, self._activities[job.id].describe(), duration(seconds)]


class _FollowedLog:
    def __init__(self, path: Path, redactor: Redactor) -> None:
        self._path = path
        self._offset = 0
        self._stream = MaskedStream(redactor)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def copy(self, *, final: bool = False) -> None:
        """Print what was appended to the log since the last call."""
        with suppress(FileNotFoundError), self._path.open("rb") as log:
            log.seek(self._offset)
            while chunk := log.read(1 << 16):
                _write(self._decoder.decode(self._stream.feed(chunk)))
            self._offset = log.tell()
        if final:
            _write(self._decoder.decode(self._stream.feed(b"", final=True), final=True))


def _write(text: str) -> None:
    # A closed terminal or pipe must not keep the jobs from being stopped or collected.
    with suppress(OSError):
        # A test's output must not control the terminal.
        sys.stderr.write(printable(text) if sys.stderr.isatty() else text)
        sys.stderr.flush()
