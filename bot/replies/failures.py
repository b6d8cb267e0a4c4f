"""What failed, whose fault it is, and what to do about it."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bot.replies.markup import block, code, count, one_line, paragraphs, table
from bot.replies.style import ReplyStyle
from bot.views import PipelineView, ShardView
from pipelines.catalog.formats.text import CatalogError
from pipelines.catalog.formats.waiver_file import parse_waiver
from pipelines.catalog.model import Source, Waiver
from pipelines.catalog.stage_names import gpu_word
from pipelines.catalog.waivers.editing import waiver_line
from pipelines.triage.groups import Group, group_failures
from pipelines.worker.protocol.matching import containers, escape_id, function_of, in_model, path_of
from pipelines.worker.protocol.model import PASSES_TO_EXCUSE, Cause, Scope, TestReport

Problem = tuple[ShardView, TestReport]

# Together these keep any number of failures well inside one comment.
_MAX_GROUPS = 12
_MAX_TESTS = 10
_MAX_BRIEF = 30
_MAX_ERROR_LINES = 6
_MAX_WAIVERS = 4
_MAX_GRID_ROWS = 12
_MAX_ID = 400
_MAX_PATTERNS = 1_000
_ROOM = 36_000

_SCOPES: tuple[Scope, ...] = ("test", "file", "job")

_HEADINGS: dict[Cause, str] = {
    "this_change": "This change broke it",
    "fails_on_base": "It fails on the base too",
    "unknown": "The cause is unknown",
    "timeout": "It ran out of time",
    "crash": "Its process crashed",
    "infrastructure": "The machine failed, not the code",
}


def failure_report(
    style: ReplyStyle, view: PipelineView, problems: Sequence[Problem] | None = None
) -> str | None:
    """Report the pipeline's problems, or just those given, one group at a time."""
    groups = group_failures(view.problems() if problems is None else problems)
    parts: list[str] = []
    for group in groups[:_MAX_GROUPS]:
        part = _group(style, view, group)
        if sum(map(len, parts)) + len(part) > _ROOM:
            break
        parts.append(part)
    rest = [failure for group in groups[len(parts) :] for failure in group.failures]
    return paragraphs(*parts, _briefly(rest), _grid(view)) if groups else None


def _group(style: ReplyStyle, view: PipelineView, group: Group[ShardView]) -> str:
    shard, first = group.failures[0]
    lines = [*_names(group.failures[:_MAX_TESTS])]
    if len(group.failures) > _MAX_TESTS:
        lines.append(f"  and {len(group.failures) - _MAX_TESTS:,} more")
    lines += [f"    {line}" for line in _error_lines(first)]
    heading = f"**{_HEADINGS[group.cause]}** (`{group.cause}`, {count(len(group.failures), 'failure')})"
    if group.cause == "infrastructure":
        return paragraphs(heading, block(lines), f"{style.command('run')} tries again what has not passed.")
    if all(_is_error(place, test) for place, test in group.failures):
        heading = f"**The stage is in error** (`{group.cause}`, {count(len(group.failures), 'error')})"
        command = shlex.join(["stagebot", "run", "--stage-list", shard.stage])
        return paragraphs(
            heading,
            block(lines),
            "No test explains it; the job's log has more. To reproduce it:",
            block([command]),
        )
    # The failure that is known to need least gives the shortest command.
    shard, first = min(group.failures, key=lambda failure: _SCOPES.index(failure[1].trial.scope))
    flaky = any(test.trial.ever_passed for _, test in group.failures)
    return paragraphs(
        heading,
        block(lines),
        _may_be_flaky(style, view) if flaky else None,
        _may_need_reused(style, view, shard, first),
        f"{_advice(view, first)} To reproduce it:",
        block([_reproduction(shard, first)]),
        None if "this_change" in (group.cause, first.blame) else _waiver_offer(view, group),
    )


def _may_need_reused(style: ReplyStyle, view: PipelineView, shard: ShardView, test: TestReport) -> str | None:
    entries = (entry for other in view.shards if other.stage == shard.stage for entry in other.entries)
    if test.cause != "fails_on_base" or all(entry.action != "reused" for entry in entries):
        return None
    return f"If it needs a test that was reused, {style.command('run --disable-reuse-test')} runs them all."


def _may_be_flaky(style: ReplyStyle, view: PipelineView) -> str:
    text = (
        f"It also passed a retry, so it may be flaky. That takes {PASSES_TO_EXCUSE} passes in a row to show"
    )
    return (
        f"{text}." if view.command == "post-merge" else f"{text}, and {style.command('run')} goes on trying."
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


def _is_error(shard: ShardView, test: TestReport) -> bool:
    """Tell an entry or a stage in error from a test or a command that failed."""
    return all(test is not other for entry in shard.entries for other in entry.tests)


def _advice(view: PipelineView, test: TestReport) -> str:
    if test.cause in ("timeout", "crash"):
        crash = test.cause == "crash"
        fix = (
            "Fix the crash; the job's log has its trace."
            if crash
            else "Fix the hang, or raise its time limit."
        )
        on_base = {
            "this_change": "It does not happen on the merge base.",
            "fails_on_base": "It happens on the merge base too, so it is not yours.",
        }.get(test.blame or "", "Whether the merge base has it too is unknown.")
        return fix if view.command == "post-merge" else f"{on_base} {fix}"
    if test.cause == "this_change" and any(name in view.notes.tests_added for name in containers(test.id)):
        return "This change adds it, so fix it here."
    if test.cause == "this_change":
        return "It does not fail on the merge base, so fix it here."
    if test.cause == "fails_on_base" and view.notes.behind:
        return (
            f"The merge base has the same error. Rebase, in case {code(view.base_branch)} has fixed it since."
        )
    if test.cause == "fails_on_base":
        return "The merge base has the same error, so it is not yours: have it fixed there, or waive it."
    if view.command == "post-merge":
        return "Fix it, or revert the commit that broke it."
    return "The merge base showed neither steady passes nor this same error. Fix it, unless it is not yours."


def _reproduction(shard: ShardView, test: TestReport) -> str:
    """Write a command that runs the test with all that it is known to need in order to fail."""
    if not _is_test(shard, test):
        return shlex.join(["stagebot", "run", "--stage-list", shard.stage])
    ran_with = next((entry.ran_with for entry in shard.entries if test in entry.tests), ())
    if test.trial.scope == "test":
        # An id that cannot be shown whole would select nothing; its function selects it too.
        patterns = [test.id if test.id == one_line(test.id, limit=_MAX_ID) else function_of(test.id)]
    else:
        patterns = [path_of(test.id)] if test.trial.scope == "file" else list(ran_with)
    if not 0 < sum(map(len, patterns)) <= _MAX_PATTERNS or any(
        p != one_line(p, limit=_MAX_ID) for p in patterns
    ):
        patterns = ["*"]
    tests = [word for pattern in patterns for word in ("--test", pattern)]
    if test.trial.scope == "test" or len(ran_with) == 1:
        return shlex.join(["stagebot", "run", "--stage-list", shard.stage, *tests])
    # Naming the shard puts the entries into one job, and none of them may be reused.
    return shlex.join(["stagebot", "run", "--stage-list", shard.name, *tests, "--disable-reuse-test"])


def _waiver_offer(view: PipelineView, group: Group[ShardView]) -> str | None:
    if len({test.id for _, test in group.failures}) > _MAX_WAIVERS:
        return None
    tests = [
        (shard, test)
        for shard, test in group.failures
        if _is_test(shard, test) and not _is_error(shard, test)
    ]
    waivers = _waivers(view, tests, group.cause)
    if waivers is None:
        return None
    file = code(view.notes.waiver_file)
    # A stage in which every import or fixture fails has a broken environment, whatever the other stages do.
    broken = {shard.stage for shard, test in tests if "::" not in test.id or test.in_fixture}
    test_shards = [s for s in view.shards if s.phase and any(entry.entry != s.stage for entry in s.entries)]
    if not _has_sound_test(test_shards) or not all(
        _has_sound_test(shard for shard in test_shards if shard.stage == stage) for stage in broken
    ):
        return f"To waive it in {file} would leave no test that passes here, so no waiver is offered."
    return paragraphs(f"To waive it, add to {file}:", waivers)


def _has_sound_test(shards: Iterable[ShardView]) -> bool:
    """Say whether a test has passed, or may pass since its entry has no result."""
    return any(
        entry.outcome in (None, "passed") or any(test.outcome in ("passed", "flaky") for test in entry.tests)
        for shard in shards
        for entry in shard.entries
    )


def _waivers(view: PipelineView, failures: Sequence[Problem], cause: Cause) -> str | None:
    """Write a line for each test, scoped to where it failed and to its model."""
    lines = []
    for shard, test in failures:
        model = next(
            (name for name, ids in view.notes.models.items() if ids and in_model(test.id, ids)), None
        )
        waiver = Waiver(
            entry=escape_id(test.id),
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
    return waiver is not None and waiver.entry == escape_id(test.id)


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
