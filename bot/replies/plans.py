"""The answer to `plan`, and those to the overrides, which are plans that nobody runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from bot.replies import notes
from bot.replies.failures import failure_report
from bot.replies.markup import bullets, code, count, duration, named, paragraphs, short
from bot.replies.stages import details_of, entries, shard_table, why_runs
from bot.replies.style import ReplyStyle
from bot.views import PipelineView, ShardView, StageEntry

_MAX_REASONS = 3
_MAX_REASON = 5_000


def plan(style: ReplyStyle, view: PipelineView) -> str:
    return paragraphs(
        f"Plan for commit {short(view.commit)}. Nothing was started.",
        notes.partial_run(style, view),
        shard_table(view.shards, {"Plan": _plan_of, "Why": _reasons}),
        _cost(view),
        notes.remarks(view),
    )


def skipped(style: ReplyStyle, view: PipelineView, reason: str, unproven: Sequence[StageEntry] | None) -> str:
    """`unproven` is None where neither the base's stage table nor the commit's own can be read."""
    if unproven is None:
        untested = "Everything goes untested: the base branch's stage table cannot be read."
    elif unproven:
        untested = paragraphs(_owed(style, "This goes untested", "runs"), _by_stage(unproven))
    else:
        untested = "Nothing goes untested: every required entry has already passed on these inputs."
    opening = f"{style.completed(view)}\nSkipping testing for commit {short(view.commit)}"
    return paragraphs(opening, _signed(view, reason), untested, notes.remarks(view))


def reused(
    style: ReplyStyle,
    view: PipelineView,
    reason: str,
    *,
    source: int,
    proven: Sequence[str],
    vouched: Sequence[StageEntry],
    files: Sequence[str],
    failing: Sequence[str],
) -> str:
    return paragraphs(
        f"{style.completed(view)}\nReusing {style.pipeline(source)} for commit {short(view.commit)}",
        _signed(view, reason),
        f"Proven unchanged: {named(proven)}." if proven else None,
        paragraphs(_owed(style, "Only vouched for", "run"), _by_stage(vouched)) if vouched else None,
        f"The files that make the difference: {named(files)}." if files else None,
        f"**These failed when they last ran:** {named(failing)}." if failing else None,
        notes.remarks(view),
    )


def debt_report(style: ReplyStyle, view: PipelineView, *, override: int, owed: Sequence[StageEntry]) -> str:
    """Tell a merged pull request how the entries that its override left unproven have fared."""
    outcomes = {
        StageEntry(shard.stage, entry.entry): entry.outcome
        for shard in view.shards
        for entry in shard.entries
    }
    # A stage that is owed whole stands for the entries that it has on the base.
    whole = {stage for stage, entry in owed if stage == entry} & {stage for stage, _ in outcomes}
    owed = [
        *(one for one in owed if one.stage not in whole),
        *(one for one in outcomes if one.stage in whole),
    ]
    failed = [listed for listed in owed if outcomes.get(listed) in ("failed", "error")]
    missing = [listed for listed in owed if outcomes.get(listed) in (None, "skipped")]
    passed = len(owed) - len(failed) - len(missing)
    return paragraphs(
        f"After the merge, {style.pipeline(view.number)} ran what {style.pipeline(override)} left "
        f"unproven, on {code(view.base_branch)} at {short(view.commit)}: {entries(passed)} passed, "
        f"{len(failed):,} failed.",
        failure_report(
            style, view, [p for p in view.problems() if p[0].stage in {stage for stage, _ in failed}]
        ),
        paragraphs("Still unproven, since no test of theirs ran:", _by_stage(missing)) if missing else None,
    )


def _owed(style: ReplyStyle, opening: str, verb: str) -> str:
    # A terminal sees no merges.
    return f"{opening}:" if style.terminal else f"{opening}, and {verb} after the merge:"


def _signed(view: PipelineView, reason: str) -> str:
    stored = f"Stored as an override by {code(view.requested_by)}"
    return f"{stored}: {code(reason, limit=_MAX_REASON)}" if reason else f"{stored}."


def _by_stage(listed: Sequence[StageEntry]) -> str:
    by_stage: dict[str, list[str]] = defaultdict(list)
    for stage, entry in listed:
        by_stage[stage].append(entry)
    lines = [code(s) if texts == [s] else f"{code(s)}: {named(texts)}" for s, texts in by_stage.items()]
    hidden = len(lines) - 20
    return bullets([*lines[:20], f"and {count(hidden, 'more stage')}" if hidden > 0 else None])


def _plan_of(shard: ShardView) -> str:
    return {"not_run": "cannot run", "error": "error"}.get(shard.state) or details_of(shard)


def _reasons(shard: ShardView) -> str:
    if shard.state in ("not_run", "error"):
        return code(shard.note)
    reasons = Counter(why_runs(entry.why) for entry in shard.entries if entry.why)
    shown = [
        f"{reason} ({n})" if len(reasons) > 1 else reason for reason, n in reasons.most_common(_MAX_REASONS)
    ]
    return "; ".join([*shown, "..."] if len(reasons) > _MAX_REASONS else shown)


def _cost(view: PipelineView) -> str:
    estimate = view.estimate()
    if not estimate.entries:
        return "Nothing has to run."
    if estimate.unmeasured == estimate.entries:
        return "None of this has passed here before, so its cost is not known yet."
    text = (
        f"Expect {estimate.gpu_minutes:,.1f} GPU-minutes, and {duration(estimate.seconds)} if no job "
        "has to queue."
    )
    return (
        f"{text} That leaves out {entries(estimate.unmeasured)} never timed." if estimate.unmeasured else text
    )
