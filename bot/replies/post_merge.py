"""The comments after a merge: a branch's new failures, and the results of what an override left unproven."""

from collections.abc import Sequence

from bot.pipeline_notes import StageEntry
from bot.replies.failures import Problem, failure_report
from bot.replies.markup import block, code, one_line, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.override_comments import entries_by_stage
from bot.replies.remarks import remarks
from bot.replies.run_comments import report_link
from bot.replies.stage_table import entry_count
from bot.views import PipelineView


def new_failures(style: ReplyStyle, view: PipelineView, problems: Sequence[Problem]) -> str:
    """Report what has begun to fail on a branch, with the commits that may have caused it."""
    suspects = [one_line(subject, limit=150) for subject in view.notes.suspects]
    return paragraphs(
        style.completed_with_status(view),
        f"New on {code(view.base_branch)}. Each failure is reported once, until it passes again.",
        failure_report(style, view, problems),
        paragraphs("Suspect commits:", block(suspects)) if suspects else None,
        remarks(view),
        report_link(view),
    )


def unproven_results(
    style: ReplyStyle, view: PipelineView, *, override: int, owed: Sequence[StageEntry]
) -> str:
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
        paragraphs("Still unproven, because none of their tests ran:", entries_by_stage(missing))
        if missing
        else None,
    )
