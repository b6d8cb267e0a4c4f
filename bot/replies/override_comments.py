"""The replies to `skip` and `reuse-pipeline`, and the report on their unproven entries after the merge."""

from collections import defaultdict
from collections.abc import Sequence

from bot.pipeline_notes import StageEntry
from bot.replies.failures import failure_report
from bot.replies.markup import bullets, code, count, named, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.remarks import remarks
from bot.replies.stage_table import entry_count
from bot.views import PipelineView

_MAX_REASON = 5_000


def skipped(style: ReplyStyle, view: PipelineView, reason: str, unproven: Sequence[StageEntry] | None) -> str:
    """`unproven` is None where neither the base's stage table nor the commit's own can be read."""
    if unproven is None:
        untested = "Everything goes untested: the base branch's stage table cannot be read."
    elif unproven:
        untested = _unproven(style, "This goes untested", "runs", unproven)
    else:
        untested = "Nothing goes untested: every required entry has already passed on these inputs."
    opening = f"{style.completed(view)}\nSkipping testing for commit {short(view.commit)}"
    return paragraphs(opening, _stored_as_override(view, reason), untested, remarks(view))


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
        _stored_as_override(view, reason),
        f"Proven unchanged: {named(proven)}." if proven else None,
        _unproven(style, "Only vouched for", "run", vouched) if vouched else None,
        f"The files that make the difference: {named(files)}." if files else None,
        f"**These failed when they last ran:** {named(failing)}." if failing else None,
        remarks(view),
    )


def debt_report(style: ReplyStyle, view: PipelineView, *, override: int, owed: Sequence[StageEntry]) -> str:
    """Report on a merged pull request the outcomes of the entries that its override left unproven."""
    outcomes = {
        StageEntry(shard.stage, entry.entry): entry.outcome
        for shard in view.shards
        for entry in shard.entries
    }
    # An item whose entry is the stage's own name means all entries that the stage has after the merge.
    whole = {stage for stage, entry in owed if stage == entry} & {stage for stage, _ in outcomes}
    owed = [
        *(one for one in owed if one.stage not in whole),
        *(one for one in outcomes if one.stage in whole),
    ]
    failed = [listed for listed in owed if outcomes.get(listed) in ("failed", "error")]
    missing = [listed for listed in owed if outcomes.get(listed) in (None, "skipped")]
    passed = len(owed) - len(failed) - len(missing)
    failed_stages = {stage for stage, _ in failed}
    problems = [(shard, report) for shard, report in view.problems() if shard.stage in failed_stages]
    return paragraphs(
        f"After the merge, {style.pipeline(view.number)} ran what {style.pipeline(override)} left "
        f"unproven, on {code(view.base_branch)} at {short(view.commit)}: {entry_count(passed)} passed, "
        f"{len(failed):,} failed.",
        failure_report(style, view, problems),
        paragraphs("Still unproven, because none of their tests ran:", _by_stage(missing))
        if missing
        else None,
    )


def _unproven(style: ReplyStyle, opening: str, verb: str, entries: Sequence[StageEntry]) -> str:
    # Only the service sees the merge, so a terminal cannot promise a run after it.
    heading = f"{opening}:" if style.terminal else f"{opening}, and {verb} after the merge:"
    return paragraphs(heading, _by_stage(entries))


def _stored_as_override(view: PipelineView, reason: str) -> str:
    stored = f"Stored as an override by {code(view.requested_by)}"
    return f"{stored}: {code(reason, limit=_MAX_REASON)}" if reason else f"{stored}."


def _by_stage(listed: Sequence[StageEntry]) -> str:
    by_stage: dict[str, list[str]] = defaultdict(list)
    for stage, entry in listed:
        by_stage[stage].append(entry)
    lines = [code(s) if texts == [s] else f"{code(s)}: {named(texts)}" for s, texts in by_stage.items()]
    hidden = len(lines) - 20
    return bullets([*lines[:20], f"and {count(hidden, 'more stage')}" if hidden > 0 else None])
