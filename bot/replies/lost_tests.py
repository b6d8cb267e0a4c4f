"""What a reply says about tests that run on the merge base and not on the pull request."""

from bot.replies.markup import block, code, count, named, one_line, paragraphs
from bot.replies.opening_lines import ReplyStyle
from bot.views import PipelineView

_MAX_LOST = 100


def lost_tests(style: ReplyStyle, view: PipelineView) -> str | None:
    notes, accept = view.notes, style.command("run --accept-lost-tests")
    lost = notes.lost.unexplained
    accepted = ""
    if notes.lost_accepted_by and view.state == "success":
        accepted = f"{code(notes.lost_accepted_by)} has accepted that, as an override."
    unavailable = (
        f"**The tests were not compared with the base's.** The merge base's job was lost in "
        f"{named(notes.base_unavailable)}. {accepted or style.command('run') + ' tries again.'}"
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
