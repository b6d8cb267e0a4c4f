"""What a reader should know about a commit beside its results."""

from bot.replies.markup import block, bullets, code, count, named, one_line, paragraphs, short
from bot.replies.style import ReplyStyle
from bot.replies.touched_tests import touched_test_lines
from bot.views import Miss, PauseNote, PipelineView
from pipelines.catalog.load import STAGE_TABLE

_MAX_LOST = 100


def partial_run(style: ReplyStyle, view: PipelineView) -> str | None:
    notes = view.notes
    if not notes.partial_flags:
        return None
    text = f"This is a partial run ({named(notes.partial_flags)}), so it does not set the gate."
    if notes.ended_full is not None:
        text += (
            f" It ended the full run {style.pipeline(notes.ended_full)}: {style.command('run')} is "
            "still needed."
        )
    if notes.nothing_left:
        text += (
            f" Everything required has now passed, so a plain {style.command('run')} would finish at once."
        )
    return text


def lost_tests(style: ReplyStyle, view: PipelineView) -> str | None:
    """Name the tests that vanished without the change touching them, and say how to go on."""
    notes, accept = view.notes, style.command("run --accept-lost-tests")
    lost = notes.lost.unexplained
    accepted = notes.lost_accepted_by and f"{code(notes.lost_accepted_by)} has accepted that, as an override."
    if view.state != "success":
        accepted = ""
    unavailable = (
        f"**The tests were not compared with the base's.** The merge base's job was lost in "
        f"{named(notes.base_unavailable)}. {accepted or style.command('run') + ' tries that again.'}"
    )
    advice = (
        "This change did not touch their files or entries, so look for a cause such as a `conftest.py`, "
        "pytest's options or a missing package. If it is intended, someone who may override can give "
        f"{accept}, which runs nothing again."
    )
    lines = [one_line(test, limit=200) for test in lost[:_MAX_LOST]]
    lines += [f"and {len(lost) - _MAX_LOST:,} more"] if len(lost) > _MAX_LOST else []
    heading = f"**Tests that run on the merge base no longer run here** ({count(len(lost), 'test')})"
    return paragraphs(
        unavailable if notes.base_unavailable else None,
        paragraphs(heading, block(lines), accepted or advice) if lost else None,
    )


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
        ("Tests that no longer run, in files that this change edits", notes.now_skipped),
        ("Tests that this change removes, renames or takes off the lists", notes.lost.removed),
        ("Cases that now run under other ids", notes.lost.renamed),
        ("Stages that cannot run on the merge base, so their tests were not compared", notes.base_broken),
        ("Failures let through because the base has them too", notes.tolerated),
        (
            "Flaky, passed only on a retry",
            [f"{test} ({count(n, 'time')} so far)" for test, n in notes.flakes.items()],
        ),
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
    return bullets(
        [
            behind if notes.behind else None,
            *(f"{label}: {named(items)}." for label, items in labelled if items),
            *touched_test_lines(view),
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
        f"{short(miss.since)}, and failed in {code(miss.entry.stage)}; that result is void. "
        f"Changed since: {named(miss.trail.files)}. Rules that let this through: {named(miss.trail.rules)}."
    )
