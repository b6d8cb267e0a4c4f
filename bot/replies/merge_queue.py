"""The comment that tells a pull request why its merge group failed."""

from collections import defaultdict

from bot.pipeline_notes import GroupNotes
from bot.replies.failures import failure_report
from bot.replies.markup import bullets, code, named, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.run_comments import gate_line, report_link
from bot.replies.stage_table import stage_table
from bot.views import Gate, PipelineView


def failed(style: ReplyStyle, view: PipelineView, gate: Gate) -> str:
    group = view.notes.group
    assert group is not None
    return paragraphs(
        style.completed(view),
        f"**This pull request failed in the merge queue.** {_contents(view, group)}",
        _part_of_changes_ahead(view, group),
        failure_report(style, view),
        _why_unproven(style, view, group) if gate.reason == "group_unproven" else None,
        stage_table(view.shards),
        gate_line(gate),
        report_link(view),
    )


def notices(style: ReplyStyle, view: PipelineView, gate: Gate | None) -> list[str]:
    """Return what `failed` says besides its failures, stages and gate, for the group's page."""
    if (group := view.notes.group) is None:
        return []
    unproven = gate is not None and gate.reason == "group_unproven"
    why = _why_unproven(style, view, group) if unproven else None
    return list(filter(None, [_contents(view, group), _part_of_changes_ahead(view, group), why]))


def not_started(style: ReplyStyle, view: PipelineView, reason: str) -> str:
    return paragraphs(
        style.completed(view), "**This pull request could not be tested in the merge queue.**", reason
    )


def outsider_in_group(number: str, refusal: str) -> str:
    return f"Its group holds #{number}. {refusal}"


def _contents(view: PipelineView, group: GroupNotes) -> str:
    base = f"{code(view.base_branch)} at {short(view.notes.merged_into or '')}"
    ahead = f", after {_numbers(group)}" if group.ahead else ""
    return f"Its group, {short(view.commit)}, merges it into {base}{ahead}."


def _numbers(group: GroupNotes) -> str:
    return ", ".join(f"#{queued.number}" for queued in group.ahead)


def _part_of_changes_ahead(view: PipelineView, group: GroupNotes) -> str | None:
    """Say what each failure has to do with the pull requests ahead. The group's parent is its base."""
    if not group.ahead:
        return None
    ahead, base = _numbers(group), code(view.base_branch)
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    for _, test in view.problems():
        if culprit := group.broken_ahead.get(test.id):
            tests[f"From a change ahead in the queue, #{culprit}"][test.id] = None
        elif test.blame == "fails_on_base":
            tests[f"Failing without this pull request too, on {base} with {ahead}"][test.id] = None
        elif test.blame == "this_change":
            clash = (
                f"This pull request may clash with the changes ahead in the queue ({ahead}), or with {base}"
            )
            tests[clash][test.id] = None
    return bullets(f"{heading}: {named(names)}." for heading, names in tests.items()) or None


def _why_unproven(style: ReplyStyle, view: PipelineView, group: GroupNotes) -> str:
    notes = view.notes
    if view.state == "aborted":
        who = f"{code(notes.stopped_by)} stopped it" if notes.stopped_by else "It was stopped"
        return f"{who} before it had a verdict. Queue it again to have it tested."
    if view.state == "incomplete":
        return f"A required stage could not run. Only {style.command('skip')} can excuse that."
    if notes.base_unavailable:
        return f"The base's tests could not be listed in {named(notes.base_unavailable)}. Queue it again."
    if group.unproven_ahead:
        return bullets(
            f"#{number}, ahead in the queue, left unproven: {named(lines)}. It cannot land with this one."
            for number, lines in group.unproven_ahead.items()
        )
    uncovered = [line for line in (*notes.lost.unexplained, *notes.given_up) if line not in group.accepted]
    return (
        f"The group loses test coverage that no override on its pull requests covers: {named(uncovered)}. "
        f"Once those ahead have landed, {style.command('run')} shows it on this pull request."
    )
