"""The failures in a reply: each group's cause, advice, and the command that reproduces it."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.replies.markup import block, code, count, one_line, paragraphs, table
from bot.replies.opening_lines import ReplyStyle
from bot.replies.waiver_offer import waiver_offer
from bot.views import PipelineView, ShardView
from pipelines.triage.groups import SimilarFailures, group_failures
from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.spec_and_report import PASSES_TO_EXCUSE, Cause, Scope, TestReport

Problem = tuple[ShardView, TestReport]

# These limits keep a report of any number of failures within one GitHub comment.
_MAX_GROUPS = 12
_MAX_TESTS = 10
_MAX_FURTHER = 30
_MAX_ERROR_LINES = 6
_MAX_GRID_ROWS = 12
_MAX_ID = 400
_MAX_PATTERN_CHARACTERS = 1_000
_MAX_CHARACTERS = 36_000

# From the least that has to run for a failure to repeat, to the most.
_SCOPES: tuple[Scope, ...] = ("test", "file", "job")

_HEADINGS: dict[Cause, str] = {
    "this_change": "This change broke it",
    "fails_on_base": "It fails on the base too",
    "unknown": "The cause is unknown",
    "timeout": "It ran out of time",
    "crash": "Its process crashed",
    "infrastructure": "The machine failed, not the code",
}
_FIXES: dict[Cause | None, str] = {
    "timeout": "Fix the hang, or raise its time limit.",
    "crash": "Fix the crash; the job's log has its trace.",
}


def failure_report(
    style: ReplyStyle, view: PipelineView, problems: Sequence[Problem] | None = None
) -> str | None:
    """Report the pipeline's problems, or just those given, one group at a time."""
    groups = group_failures(view.problems() if problems is None else problems)
    parts: list[str] = []
    for group in groups[:_MAX_GROUPS]:
        part = _group(style, view, group)
        if sum(map(len, parts)) + len(part) > _MAX_CHARACTERS:
            break
        parts.append(part)
    rest = [failure for group in groups[len(parts) :] for failure in group.failures]
    return paragraphs(*parts, _further_failures(rest), _outcomes_by_gpu(view)) if groups else None


def _group(style: ReplyStyle, view: PipelineView, group: SimilarFailures[ShardView]) -> str:
    shard, first = group.failures[0]
    lines = [*_names(group.failures[:_MAX_TESTS])]
    if len(group.failures) > _MAX_TESTS:
        lines.append(f"  and {len(group.failures) - _MAX_TESTS:,} more")
    lines += [f"    {line}" for line in _error_lines(first)]
    heading = f"**{_HEADINGS[group.cause]}** (`{group.cause}`, {count(len(group.failures), 'failure')})"
    if group.cause == "infrastructure":
        return paragraphs(heading, block(lines), f"{style.command('run')} tries again what has not passed.")
    if all(other.is_error(test) for other, test in group.failures):
        heading = f"**The stage is in error** (`{group.cause}`, {count(len(group.failures), 'error')})"
        advice = "No test explains it; the job's log has more. To reproduce it:"
        return paragraphs(heading, block(lines), advice, block([_run_command(shard.stage)]))
    # Reproduce the failure that needs the fewest other tests: it has the shortest command.
    shard, first = min(group.failures, key=lambda failure: _SCOPES.index(failure[1].trial.scope))
    flaky = any(test.trial.ever_passed for _, test in group.failures)
    return paragraphs(
        heading,
        block(lines),
        _may_be_flaky(style, view) if flaky else None,
        _may_need_reused(style, view, shard, first),
        f"{_advice(view, first)} To reproduce it:",
        block([_reproduction(shard, first)]),
        None if "this_change" in (group.cause, first.blame) else waiver_offer(view, group),
    )


def _may_need_reused(style: ReplyStyle, view: PipelineView, shard: ShardView, test: TestReport) -> str | None:
    entries = (entry for other in view.shards if other.stage == shard.stage for entry in other.entries)
    if test.cause != "fails_on_base" or all(entry.action != "reused" for entry in entries):
        return None
    run_all = style.command("run --disable-reuse-test")
    return f"If it depends on another test whose result was reused, {run_all} runs them all."


def _may_be_flaky(style: ReplyStyle, view: PipelineView) -> str:
    text = f"It also passed a retry, so it may be flaky. A flake must pass {PASSES_TO_EXCUSE} times in a row."
    return text if view.command == "post-merge" else f"{text} {style.command('run')} continues the retries."


def _names(failures: Sequence[Problem]) -> Iterator[str]:
    heading = None
    for shard, test in failures:
        if shard.name != heading:
            heading = shard.name
            yield one_line(heading)
        if test.id not in (shard.name, shard.stage):
            yield f"  {one_line(test.id, limit=_MAX_ID)}"


def _error_lines(test: TestReport) -> list[str]:
    """Return the message, and then the traceback lines that pytest marks with "E"."""
    marked = [one_line(line[1:], limit=200) for line in test.details.splitlines() if line.startswith("E ")]
    first = one_line(test.message)
    rest = [line for line in marked if line and line[:150] not in first]
    return [first, *rest][:_MAX_ERROR_LINES] if first else rest[:_MAX_ERROR_LINES]


def _further_failures(failures: Sequence[Problem]) -> str | None:
    if not failures:
        return None
    lines = []
    for shard, test in failures[:_MAX_FURTHER]:
        cause = test.cause or "unknown"
        lines += [
            f"  {one_line(test.id, limit=200)} ({one_line(shard.name, limit=80)}, {cause})",
            f"    {one_line(test.message, limit=150)}",
        ]
    hidden = len(failures) - _MAX_FURTHER
    more = f"And {count(hidden, 'more failure')}." if hidden > 0 else None
    return paragraphs("**Further failures**", block(lines), more)


def _advice(view: PipelineView, test: TestReport) -> str:
    if fix := _FIXES.get(test.cause):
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
    return "The merge base neither passed it reliably nor had this error. Fix it if this change caused it."


def _reproduction(shard: ShardView, test: TestReport) -> str:
    """Return a command that runs the test, together with any other tests that it needs in order to fail."""
    if not shard.names_test(test):
        return _run_command(shard.stage)
    ran_with = next((entry.ran_with for entry in shard.entries if test in entry.tests), ())
    if test.trial.scope == "test":
        # A shortened or cleaned id would select nothing, so fall back to the test's function.
        patterns = [test.id if test.id == one_line(test.id, limit=_MAX_ID) else function_of(test.id)]
    else:
        patterns = [path_of(test.id)] if test.trial.scope == "file" else list(ran_with)
    printable = all(pattern == one_line(pattern, limit=_MAX_ID) for pattern in patterns)
    if not (printable and 0 < sum(map(len, patterns)) <= _MAX_PATTERN_CHARACTERS):
        patterns = ["*"]
    tests = [word for pattern in patterns for word in ("--test", pattern)]
    if test.trial.scope == "test" or len(ran_with) == 1:
        return _run_command(shard.stage, *tests)
    # Naming the shard puts the entries into one job, and none of them may be reused.
    return _run_command(shard.name, *tests, "--disable-reuse-test")


def _run_command(stage: str, *flags: str) -> str:
    return shlex.join(["stagebot", "run", "--stage-list", stage, *flags])


def _outcomes_by_gpu(view: PipelineView) -> str | None:
    """Return a table, by SM, of the tests that fail on one GPU and not on another."""
    outcomes: dict[str, dict[int, str]] = defaultdict(dict)
    for shard in view.shards:
        for test in shard.tests:
            if shard.sm and outcomes[test.id].get(shard.sm) != "failed":
                outcomes[test.id][shard.sm] = test.outcome
    differing = {test: by_sm for test, by_sm in outcomes.items() if {"failed"} < set(by_sm.values())}
    if not differing:
        return None
    sms = sorted({sm for by_sm in differing.values() for sm in by_sm})
    rows = [(code(test, limit=150), *(by_sm.get(sm, "") for sm in sms)) for test, by_sm in differing.items()]
    shown = f" (the first {_MAX_GRID_ROWS} of {len(rows):,} tests)" if len(rows) > _MAX_GRID_ROWS else ""
    return paragraphs(
        f"The outcome depends on the GPU{shown}:",
        table(("Test", *(f"SM {sm}" for sm in sms)), rows[:_MAX_GRID_ROWS]),
    )
