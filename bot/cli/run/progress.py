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

from bot.redaction import redactor_for
from bot.replies.markup import duration
from bot.replies.stage_table import details_of, state_of
from bot.service.context import ServiceContext
from bot.views import PipelineView, ShardView
from pipelines.worker.protocol.codec import ReportError, read_report
from pipelines.worker.protocol.spec_and_report import LOG_FILE
from pipelines.worker.redaction import MaskedStream, Redactor

_REDRAW_SECONDS = 0.5
_COLOURS = {"passed": "green", "failed": "red", "error": "red", "running": "cyan"}


class RunProgress:
    def __init__(self, context: ServiceContext, view: PipelineView, *, stream_logs: bool) -> None:
        self._executor = context.executor
        self._redactor = redactor_for(context.settings.secrets)
        self._stream_logs = stream_logs
        self._states: dict[str, str] = {}
        self._started: dict[str, float] = {}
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
            if shard.state == "running":
                self._started.setdefault(shard.name, time.monotonic())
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
                self._live.update(self._table(view), refresh=True)

    def _table(self, view: PipelineView) -> Table:
        table = Table.grid(padding=(0, 2))
        for shard in view.shards:
            state = Text(state_of(shard), style=_COLOURS.get(shard.state, "dim"))
            table.add_row(Text(shard.name), state, Text(self._redactor.text(self._details(shard))))
        return table

    def _details(self, shard: ShardView) -> str:
        if shard.state != "running":
            return details_of(shard)
        to_run = {entry.entry for entry in shard.entries if entry.action == "run"}
        outcomes: dict[str, str] = {}
        for job in shard.jobs:
            with suppress(ReportError):
                report = read_report(self._executor.output(job))
                outcomes |= {
                    e.entry: e.outcome for e in (report.entries if report else ()) if e.entry in to_run
                }
        failed = sum(outcome in ("failed", "error") for outcome in outcomes.values())
        done = f"{len(outcomes)} of {len(to_run)} done" + (f", {failed} failed" if failed else "")
        return f"{done}, {duration(time.monotonic() - self._started[shard.name])}"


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
        sys.stderr.write(text)
        sys.stderr.flush()
