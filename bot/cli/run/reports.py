"""Writes a pipeline as `--json` and `--junit` output, and prints the paths of its failed jobs' logs."""

import os
import sys
from pathlib import Path

from bot.redaction import map_strings, redactor_for
from bot.replies.stage_table import why_runs
from bot.views import EntryView, Gate, PipelineView, ShardView
from pipelines.errors import InputError
from pipelines.executors.base import Executor
from pipelines.planning.verdict import BROKEN
from pipelines.worker.protocol.junit_writer import junit_xml
from pipelines.worker.protocol.spec_and_report import LOG_FILE, TestReport


def as_json(view: PipelineView | None, gate: Gate) -> dict[str, object]:
    document: dict[str, object] = {"pipeline": view and view.number, "gate": gate.state, "stages": []}
    if view is None:
        return document
    document |= {
        "commit": view.commit,
        "partial": bool(view.notes.partial_flags),
        "stages": map_strings(redactor_for().text, [_stage(shard) for shard in view.shards]),
    }
    if view.number is not None:
        return document | {"state": view.state}
    estimate = view.estimate()
    return document | {"gpu_minutes": round(estimate.gpu_minutes, 2), "seconds": round(estimate.seconds, 1)}


def junit_path(text: str | None) -> Path | None:
    """Check before the run that the report can be written, so that a bad path does not waste hours."""
    if text is None:
        return None
    path = Path(text)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = os.path.lexists(path)
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(f"--junit {text}: {error.strerror}") from None
    return path


def write_junit(path: Path, view: PipelineView | None) -> None:
    suites = {shard.name: _junit_cases(shard) for shard in (view.shards if view else ())}
    path.write_text(junit_xml(map_strings(redactor_for().text, suites)), encoding="utf-8")


def print_logs(view: PipelineView, executor: Executor) -> None:
    for shard in view.shards:
        for job in shard.jobs if shard.state in BROKEN else ():
            print(f"Log of {shard.name}: {executor.output(job) / LOG_FILE}", file=sys.stderr)


def _stage(shard: ShardView) -> dict[str, object]:
    return {
        "name": shard.name,
        "state": "planned" if shard.state == "running" else shard.state,
        "running": shard.state == "running",
        "platform": shard.platform,
        "note": shard.note or None,
        "entries": [_entry(entry) for entry in shard.entries],
        "tests": [
            {
                "id": test.id,
                "outcome": test.outcome,
                "cause": (test.cause or "unknown") if test.outcome == "failed" else None,
                "blame": (test.blame or "unknown") if test.outcome == "failed" else None,
                "message": test.message or None,
            }
            for test in shard.tests
        ],
    }


def _entry(entry: EntryView) -> dict[str, object]:
    return {
        "entry": entry.entry,
        "action": entry.action,
        "outcome": entry.outcome,
        "message": entry.message or None,
        "why": entry.why and why_runs(entry.why).replace("`", ""),
        "reused_from": entry.source,
    }


def _junit_cases(shard: ShardView) -> list[TestReport]:
    """Return the shard's tests, plus a case for each error or unfinished shard, which must not look green."""
    cases = [test for test in shard.tests if test.outcome != "failed"]
    cases += shard.problems()
    cases += [
        TestReport(id=entry.entry, outcome="passed", seconds=entry.seconds or 0)
        for entry in shard.entries
        if entry.outcome == "passed" and not entry.tests
    ]
    if shard.state == "aborted" and shard.note:
        cases.append(TestReport(id=shard.name, outcome="failed", message=shard.note))
    elif shard.state in ("not_run", "planned", "running"):
        cases.append(TestReport(id=shard.name, outcome="skipped", message=shard.note or "not finished"))
    return cases
