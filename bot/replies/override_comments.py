"""The replies to `skip` and `reuse-pipeline`."""

from collections import defaultdict
from collections.abc import Sequence

from bot.pipeline_notes import StageEntry
from bot.replies.markup import bullets, code, count, named, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.remarks import remarks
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


def _unproven(style: ReplyStyle, opening: str, verb: str, entries: Sequence[StageEntry]) -> str:
    # Only the service sees the merge, so a terminal cannot promise a run after it.
    heading = f"{opening}:" if style.terminal else f"{opening}, and {verb} after the merge:"
    return paragraphs(heading, entries_by_stage(entries))


def _stored_as_override(view: PipelineView, reason: str) -> str:
    stored = f"Stored as an override by {code(view.requested_by)}"
    return f"{stored}: {code(reason, limit=_MAX_REASON)}" if reason else f"{stored}."


def entries_by_stage(listed: Sequence[StageEntry]) -> str:
    by_stage: dict[str, list[str]] = defaultdict(list)
    for stage, entry in listed:
        by_stage[stage].append(entry)
    lines = [code(s) if texts == [s] else f"{code(s)}: {named(texts)}" for s, texts in by_stage.items()]
    hidden = len(lines) - 20
    return bullets([*lines[:20], f"and {count(hidden, 'more stage')}" if hidden > 0 else None])
