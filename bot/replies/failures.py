"""What failed, whose fault it is, and what to do about it."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.replies.markup import block, code, count, one_line, paragraphs, table
from bot.replies.voice import Voice
from bot.views import PipelineView, ShardView
from pipelines.catalog.editing import waiver_line
from pipelines.catalog.model import Source, Waiver
from pipelines.catalog.stage_names import gpu_word
from pipelines.catalog.text import CatalogError
from pipelines.catalog.waivers import parse_waiver
from pipelines.triage.groups import Group, group_failures
from pipelines.worker.matching import in_model
from pipelines.worker.protocol import Cause, TestReport

Problem = tuple[ShardView, TestReport]

# Together these keep any number of failures well inside one comment.
_MAX_GROUPS = 12
_MAX_TESTS = 10
_MAX_BRIEF = 30
_MAX_ERROR_LINES = 6
_MAX_WAIVERS = 4
_MAX_GRID_ROWS = 12
_MAX_ID = 400
_ROOM = 36_000

_HEADINGS: dict[Cause, str] = {
    "this_change": "This change broke it",
    "fails_on_base": "It fails on the base too",
    "unknown": "The cause is unknown",
    "timeout": "It ran out of time",
    "crash": "Its process crashed",
    "infrastructure": "The machine failed, not the code",
}


def failure_report(voice: Voice, view: PipelineView, problems: Sequence[Problem] | None = None) -> str | None:
    """Report the pipeline's problems, or just those given, one group at a time."""
    groups = group_failures(view.problems() if problems is None else problems)
    parts: list[str] = []
    for group in groups[:_MAX_GROUPS]:
        part = _group(voice, view, group)
        if sum(map(len, parts)) + len(part) > _ROOM:
            break
        parts.append(part)
    rest = [failure for group in groups[len(parts) :] for failure in group.failures]
    return paragraphs(*parts, _briefly(rest), _grid(view)) if groups else None


def _group(voice: Voice, view: PipelineView, group: Group[ShardView]) -> str:
    shard, first = group.failures[0]
    lines = [*_names(group.failures[:_MAX_TESTS])]
    if len(group.failures) > _MAX_TESTS:
        lines.append(f"  and {len(group.failures) - _MAX_TESTS:,} more")
    lines += [f"    {line}" for line in _error_lines(first)]
    heading = f"**{_HEADINGS[group.cause]}** (`{group.cause}`, {count(len(group.failures), 'failure')})"
    if group.cause == "infrastructure":
        return paragraphs(heading, block(lines), f"{voice.command('run')} tries again what has not passed.")
    tests = [(place, test) for place, test in group.failures if _is_test(place, test)]
    waivers = _waivers(view, tests, group.cause) if tests and group.cause != "this_change" else None
    return paragraphs(
        heading,
        block(lines),
        f"{_advice(view, group.cause)} To reproduce it:",
        block([_reproduction(shard, first)]),
        paragraphs("To waive it, add to `test_lists/waives.txt`:", waivers) if waivers else None,
    )


def _names(failures: Sequence[Problem]) -> Iterator[str]:
    heading = None
    for shard, test in failures:
        if shard.name != heading:
            heading = shard.name
            yield one_line(heading)
        if test.id not in (shard.name, shard.stage):
            yield f"  {one_line(test.id, limit=_MAX_ID)}"


def _error_lines(test: TestReport) -> list[str]:
    """Give the first error line, and then what pytest marks as the rest of the error."""
    marked = [one_line(line[1:], limit=200) for line in test.details.splitlines() if line.startswith("E ")]
    first = one_line(test.message)
    rest = [line for line in marked if line and line[:150] not in first]
    return [first, *rest][:_MAX_ERROR_LINES] if first else rest[:_MAX_ERROR_LINES]


def _briefly(failures: Sequence[Problem]) -> str | None:
    if not failures:
        return None
    lines = []
    for shard, test in failures[:_MAX_BRIEF]:
        cause = test.cause or "unknown"
        lines += [
            f"  {one_line(test.id, limit=200)} ({one_line(shard.name, limit=80)}, {cause})",
            f"    {one_line(test.message, limit=150)}",
        ]
    more = f"And {count(len(failures) - _MAX_BRIEF, 'more failure')}." if len(failures) > _MAX_BRIEF else None
    return paragraphs("**Further failures**", block(lines), more)


def _is_test(shard: ShardView, test: TestReport) -> bool:
    """Tell a test or a test file from a whole stage's command or error, and from the whole tests root."""
    return test.id not in (shard.name, shard.stage, ".")


def _advice(view: PipelineView, cause: Cause) -> str:
    if cause == "this_change":
        return "It does not fail on the merge base, so fix it here."
    if cause == "fails_on_base" and view.notes.behind:
        return (
            f"The merge base has the same error. Rebase, in case {code(view.base_branch)} has fixed it since."
        )
    if cause == "fails_on_base":
        return "The merge base has the same error, so it is not yours: have it fixed there, or waive it."
    if cause == "timeout":
        return "Fix the hang, or give its entry a longer `TIMEOUT`."
    if cause == "crash":
        return "Fix the crash; the job's log has its trace."
    if view.command == "post-merge":
        return "Fix it, or revert the commit that broke it."
    return "Neither a pass nor the same error is known from the merge base. Fix it, unless it is not yours."


def _reproduction(shard: ShardView, test: TestReport) -> str:
    words = ["stagebot", "run", "--stage-list", shard.stage]
    plain = test.id == one_line(test.id, limit=_MAX_ID)
    # An id that cannot be shown whole would select nothing; its function selects it too.
    pattern = test.id if plain else one_line(test.id.partition("[")[0], limit=_MAX_ID)
    return shlex.join([*words, "--test", pattern] if _is_test(shard, test) else words)


def _waivers(view: PipelineView, failures: Sequence[Problem], cause: Cause) -> str | None:
    """Write a line for each test, scoped to where it failed and to its model."""
    lines = []
    for shard, test in failures:
        model = next(
            (name for name, ids in view.notes.models.items() if ids and in_model(test.id, ids)), None
        )
        waiver = Waiver(
            entry=test.id,
            sms=(shard.sm, shard.sm) if shard.sm else None,
            scope=None if shard.sm else gpu_word(shard.stage),
            model=model,
            reason=f"{cause.replace('_', ' ')} in pipeline {view.number}",
        )
        if (line := waiver_line(waiver)) == one_line(line, limit=_MAX_ID + 200) and _reads_back(line, test):
            lines.append(line)
    distinct = list(dict.fromkeys(lines))
    # Waiving a few of many failures would not help, and nobody should paste hundreds of lines unread.
    return block(distinct) if 0 < len(distinct) <= _MAX_WAIVERS else None


def _reads_back(line: str, test: TestReport) -> bool:
    """An id may hold what the waiver file takes for a comment or a marker."""
    try:
        waiver = parse_waiver(line, Source("", 1), [])
    except CatalogError:
        return False
    return waiver is not None and waiver.entry == test.id


def _grid(view: PipelineView) -> str | None:
    """Show, by SM, the tests that fail on one GPU and not on another."""
    outcomes: dict[str, dict[int, str]] = defaultdict(dict)
    for shard in view.shards:
        for test in shard.tests if shard.sm else ():
            if outcomes[test.id].get(shard.sm or 0) != "failed":
                outcomes[test.id][shard.sm or 0] = test.outcome
    differing = {test: by_sm for test, by_sm in outcomes.items() if {"failed"} < set(by_sm.values())}
    if not differing:
        return None
    sms = sorted({sm for by_sm in differing.values() for sm in by_sm})
    rows = [(code(test, limit=150), *(by_sm.get(sm, "") for sm in sms)) for test, by_sm in differing.items()]
    shown = f" (the first {_MAX_GRID_ROWS} of {len(rows):,} tests)" if len(rows) > _MAX_GRID_ROWS else ""
    return paragraphs(
        f"The GPUs differ{shown}:", table(("Test", *(f"SM {sm}" for sm in sms)), rows[:_MAX_GRID_ROWS])
    )
