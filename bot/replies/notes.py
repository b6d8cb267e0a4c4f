"""What a reader should know about a commit beside its results."""

from bot.replies.markup import bullets, code, count, named, short
from bot.replies.voice import Voice
from bot.views import Miss, PauseNote, PipelineView
from pipelines.catalog.load import STAGE_TABLE


def partial_run(voice: Voice, view: PipelineView) -> str | None:
    notes = view.notes
    if not notes.partial_flags:
        return None
    text = f"This is a partial run ({named(notes.partial_flags)}), so it does not set the gate."
    if notes.ended_full is not None:
        text += (
            f" It ended the full run {voice.pipeline(notes.ended_full)}: {voice.command('run')} is "
            "still needed."
        )
    if notes.nothing_left:
        text += (
            f" Everything required has now passed, so a plain {voice.command('run')} would finish at once."
        )
    return text


def remarks(view: PipelineView) -> str:
    notes = view.notes
    skipped = [entry.entry for shard in view.shards for entry in shard.entries if entry.outcome == "skipped"]
    labelled = (
        (f"These edits to `{STAGE_TABLE}` take effect after the merge", notes.deferred),
        ("Waivers added", notes.waivers_added),
        ("Waivers lifted", notes.waivers_lifted),
        ("Overdue waivers, which still apply", notes.waivers_overdue),
        (
            "Entries removed, changed or moved to where they run less",
            [f"{stage}: {entry}" for stage, entry in notes.entries_removed],
        ),
        ("Skipped here, and not known to skip on the base", notes.now_skipped),
        ("Failures let through because the base has them too", notes.tolerated),
        (
            "Flaky, passed only on a retry",
            [f"{test} ({count(n, 'time')} so far)" for test, n in notes.flakes.items()],
        ),
        ("Entries whose tests all skipped, which prove nothing", list(dict.fromkeys(skipped))),
        ("New tests that run only after the merge", notes.new_tests_after_merge),
        ("New tests that no stage runs", notes.new_tests_nowhere),
    )
    behind = (
        f"This commit is {count(notes.behind, 'commit')} behind {code(view.base_branch)}; the merge "
        "is untested."
    )
    return bullets(
        [
            behind if notes.behind else None,
            *(f"{label}: {named(items)}." for label, items in labelled if items),
            *map(_pause, notes.pauses),
            *map(_miss, notes.misses[:10]),
        ]
    )


def _pause(pause: PauseNote) -> str:
    return (
        f"**Left untested by an override:** {code(pause.who)} has paused {code(pause.platform)} until "
        f"{pause.until}: {code(pause.reason)}"
    )


def _miss(miss: Miss) -> str:
    return (
        f"**The input rules missed a failure.** {code(miss.entry.entry)} was reusable from "
        f"{short(miss.since)}, and failed twice in {code(miss.entry.stage)}; that result is void. "
        f"Changed since: {named(miss.trail.files)}. Rules that let this through: {named(miss.trail.rules)}."
    )
