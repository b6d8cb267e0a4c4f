"""The remarks under a stage table (waivers, flakes, pauses, audits), and the notice of a partial run."""

from collections import defaultdict

from bot.pipeline_notes import AuditMiss, PauseNote, RecordGap, WrongRule
from bot.replies.markup import bullets, code, count, named, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.stage_table import why_runs
from bot.replies.touched_tests import touched_test_lines
from bot.views import PipelineView
from pipelines.catalog.load import STAGE_TABLE
from pipelines.planning.model import CHANGED_INPUT, RunReason

_MAX_RERUNS = 5


def partial_run(style: ReplyStyle, view: PipelineView) -> str | None:
    notes = view.notes
    if not notes.partial_flags:
        return None
    run = style.command("run")
    text = f"This is a partial run ({named(notes.partial_flags)}), so it does not set the gate."
    if notes.ended_full is not None:
        text += f" It ended the full run {style.pipeline(notes.ended_full)}: {run} is still needed."
    if notes.nothing_left:
        text += f" Everything required has now passed, so a plain {run} would finish at once."
    return text


def remarks(view: PipelineView) -> str:
    return bullets(remark_lines(view))


def remark_lines(view: PipelineView, *, for_page: bool = False) -> list[str]:
    """Return the remarks in Markdown. A page has its own lists of flaky tests and of reasons to rerun."""
    notes = view.notes
    flakes = [f"{test} ({count(times, 'time')} so far)" for test, times in notes.flakes.items()]
    skipped = [entry.entry for shard in view.shards for entry in shard.entries if entry.outcome == "skipped"]
    labelled = (
        (f"These edits to `{STAGE_TABLE}` take effect after the merge", notes.deferred),
        (f"Stages that run as this change edits them in `{STAGE_TABLE}`", _edited_stages(view, planned=True)),
        ("Edited stages that this run leaves out", _edited_stages(view, planned=False)),
        ("Waivers added", notes.waivers_added),
        ("Waivers lifted", notes.waivers_lifted),
        ("Overdue waivers, which still apply", notes.waivers_overdue),
        (
            "Entries removed, changed or moved to where they run less",
            [f"{stage}: {entry}" for stage, entry in notes.entries_removed],
        ),
        ("Tests that no longer run, in files that this change edits", notes.now_skipped),
        ("Tests that this change removes, renames or takes off the lists", notes.lost.removed),
        ("Cases that now run under other ids", notes.lost.renamed),
        ("Stages that cannot run on the merge base, so their tests were not compared", notes.base_broken),
        ("Failures let through because the base has them too", notes.tolerated),
        ("Flaky, passed only on a retry", () if for_page else flakes),
        ("Entries whose tests all skipped, which prove nothing", list(dict.fromkeys(skipped))),
        ("New tests that run only after the merge", notes.new_tests_after_merge),
        ("New tests that no stage runs", notes.new_tests_nowhere),
        ("Edited tests that no stage runs", notes.edited_tests_nowhere),
        ("Entries that no stage selects", notes.entries_nowhere),
    )
    behind = (
        f"This commit is {count(notes.behind, 'commit')} behind {code(view.base_branch)}; the merge "
        "is untested."
    )
    return [
        *([behind] if notes.behind else []),
        *([_merged_into(view, notes.merged_into)] if notes.merged_into else []),
        *(f"{label}: {named(items)}." for label, items in labelled if items),
        *([] if for_page else _reruns(view)),
        *touched_test_lines(view),
        *map(_pause, notes.pauses),
        *map(_miss, notes.misses[:10]),
        *map(_gap, notes.record_gaps[:10]),
        *map(_wrong_rule, notes.wrong_rules[:10]),
    ]


def _reruns(view: PipelineView) -> list[str]:
    """Name the entries that each changed input reruns, the most first."""
    entries: dict[RunReason, dict[str, None]] = defaultdict(dict)
    for entry in (entry for shard in view.shards for entry in shard.entries):
        if entry.why and entry.why.kind in CHANGED_INPUT:
            entries[entry.why][entry.entry] = None
    reasons = sorted(entries, key=lambda why: -len(entries[why]))
    lines = [f"Not reused, since {why_runs(why)}: {named(entries[why])}." for why in reasons[:_MAX_RERUNS]]
    others = {entry for why in reasons[_MAX_RERUNS:] for entry in entries[why]}
    return [
        *lines,
        *([f"Not reused, since other inputs changed: {named(sorted(others))}."] if others else []),
    ]


def _merged_into(view: PipelineView, base: str) -> str:
    text = f"Base: {short(view.commit)} is merged into {code(view.base_branch)} at {short(base)}."
    if view.notes.base_kept_from is None:
        return text
    return (
        f"{text} The branch has moved since, but pipeline {view.notes.base_kept_from} is unfinished, and its "
        "passes count on this base."
    )


def _edited_stages(view: PipelineView, *, planned: bool) -> list[str]:
    keys: dict[str, list[str]] = {}
    for stage, key in view.notes.stage_edits:
        keys.setdefault(stage, []).append(key)
    stages = {shard.stage for shard in view.shards}
    return [f"{stage}: {', '.join(keys[stage])}" for stage in keys if (stage in stages) == planned]


def _pause(pause: PauseNote) -> str:
    return (
        f"**Left untested by an override:** {code(pause.who)} has paused {code(pause.platform)} until "
        f"{pause.until}: {code(pause.reason)}"
    )


def _miss(miss: AuditMiss) -> str:
    return (
        f"**Reuse would have missed a failure.** {code(miss.entry.entry)} was reusable from "
        f"{short(miss.since)}, and failed in {code(miss.entry.stage)}; that result is void. "
        f"Changed since: {named(miss.trail.files)}."
    ) + (f" Rules that name these files: {named(miss.trail.rules)}." if miss.trail.rules else "")


def _gap(gap: RecordGap) -> str:
    return (
        f"**An audit found a gap in a record.** Run alone in {code(gap.entry.stage)}, "
        f"{code(gap.entry.entry)} also depends on {named(gap.files)}. Its earlier results are not reused."
    )


def _wrong_rule(rule: WrongRule) -> str:
    return (
        f"The `inputs` rule at {code(rule.source)} is wrong: {code(rule.entry)} runs code of "
        f"{code(rule.module)}, so that file counts for it."
    )
