"""The waiver lines that a reply offers for failures that the change did not cause."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.replies.markup import code, one_line
from bot.views import PipelineView, Problem, ShardView
from pipelines.catalog.findings import CatalogError
from pipelines.catalog.formats.waiver_file import parse_waiver
from pipelines.catalog.model import Source, Waiver
from pipelines.catalog.stage_names import gpu_word
from pipelines.catalog.waivers.editing import waiver_line
from pipelines.worker.protocol.matching import escape_id, in_model
from pipelines.worker.protocol.spec_and_report import TestReport

_MAX_WAIVERS = 4
_MAX_LINE = 600


class WaiverOffer(NamedTuple):
    lines: Sequence[str] = ()
    # Why no waiver is offered although one could be written, in Markdown.
    objection: str | None = None


def waiver_offer(view: PipelineView, failures: Sequence[Problem]) -> WaiverOffer:
    # Asking `is_error` about each of thousands of failures would take quadratic time.
    shards = {shard.name: shard for shard, _ in failures}.values()
    ran = {id(test) for shard in shards for entry in shard.entries for test in entry.tests}
    tests = [(shard, test) for shard, test in failures if shard.names_test(test) and id(test) in ran]
    if not tests:
        return WaiverOffer()
    file = code(view.notes.waiver_file)
    # A stage in which every import or fixture fails has a broken environment, whatever the other stages do.
    broken = {shard.stage for shard, test in tests if "::" not in test.id or test.in_fixture}
    test_shards = [s for s in view.shards if not s.is_build and any(e.entry != s.stage for e in s.entries)]
    if not _any_test_may_pass(test_shards) or not all(
        _any_test_may_pass(shard for shard in test_shards if shard.stage == stage) for stage in broken
    ):
        objection = f"To waive it in {file} would leave no test that passes here, so no waiver is offered."
        return WaiverOffer(objection=objection)
    few = len({test.id for _, test in failures}) <= _MAX_WAIVERS
    return WaiverOffer(_waivers(view, tests) if few else ())


def _any_test_may_pass(shards: Iterable[ShardView]) -> bool:
    """Say whether any test has passed, or still could because its entry has no result."""
    return any(
        entry.outcome in (None, "passed") or any(test.outcome in ("passed", "flaky") for test in entry.tests)
        for shard in shards
        for entry in shard.entries
    )


def _waivers(view: PipelineView, failures: Sequence[Problem]) -> list[str]:
    """Return a waiver line for each test, limited to its model and to the GPU on which it failed."""
    lines = []
    for shard, test in failures:
        models = (name for name, ids in view.notes.models.items() if ids and in_model(test.id, ids))
        waiver = Waiver(
            entry=escape_id(test.id),
            sms=(shard.sm, shard.sm) if shard.sm else None,
            scope=None if shard.sm else gpu_word(shard.stage),
            model=next(models, None),
            reason=f"{(test.cause or 'unknown').replace('_', ' ')} in pipeline {view.number}",
        )
        if (line := waiver_line(waiver)) == one_line(line, limit=_MAX_LINE) and _parses_as_meant(line, test):
            lines.append(line)
    distinct = list(dict.fromkeys(lines))
    # Waiving a few of many failures would not help, and nobody should paste hundreds of lines unread.
    return distinct if len(distinct) <= _MAX_WAIVERS else []


def _parses_as_meant(line: str, test: TestReport) -> bool:
    """Check the line: a test id may contain text that the waiver file reads as a comment or marker."""
    try:
        waiver = parse_waiver(line, Source("", 1), [])
    except CatalogError:
        return False
    return waiver is not None and waiver.entry == escape_id(test.id)
