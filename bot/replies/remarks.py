"""The remarks under a stage table (waivers, flakes, pauses, audits), and the notice of a partial run."""

from bot.pipeline_notes import AuditMiss, PauseNote
from bot.replies.markup import bullets, code, count, named, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.touched_tests import touched_test_lines
from bot.views import PipelineView
from pipelines.catalog.load import STAGE_TABLE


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


def remark_lines(view: PipelineView, *, with_flakes: bool = True) -> list[str]:
    """Return the remarks in Markdown. A page has its own list of flaky tests, and leaves them out here."""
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
        ("Flaky, passed only on a retry", flakes if with_flakes else ()),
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
        *touched_test_lines(view),
        *map(_pause, notes.pauses),
        *map(_miss, notes.misses[:10]),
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
        f"**The input rules missed a failure.** {code(miss.entry.entry)} was reusable from "
        f"{short(miss.since)}, and failed in {code(miss.entry.stage)}; that result is void. "
        f"Changed since: {named(miss.trail.files)}. Rules that let this through: {named(miss.trail.rules)}."
    )
