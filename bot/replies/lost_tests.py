"""What a reply says about tests that used to run, and do not on the pull request."""

from collections.abc import Sequence

from bot.replies.markup import block, code, count, named, one_line, paragraphs
from bot.replies.opening_lines import ReplyStyle
from bot.views import PipelineView

_MAX_LOST = 100


def lost_tests(style: ReplyStyle, view: PipelineView) -> str | None:
    notes, accept = view.notes, style.command("run --accept-lost-tests")
    hidden, is_hidden = notes.skipped_in_sandbox, set(notes.skipped_in_sandbox)
    lost = [test for test in notes.lost.unexplained if test not in is_hidden]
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
    sandbox_advice = (
        "The sandbox may hide files that they need, such as model weights. Add those folders to the "
        "platform's `mounts` in the base branch's stage table. To go on without these tests, someone who may "
        f"override can give {accept}, which runs nothing again."
    )
    return paragraphs(
        unavailable if notes.base_unavailable else None,
        _section("Tests that run on the merge base no longer run here", lost, accepted or advice),
        _section("Tests that passed before the sandbox skip inside it", hidden, accepted or sandbox_advice),
    )


def _section(heading: str, tests: Sequence[str], advice: str) -> str | None:
    lines = [one_line(test, limit=200) for test in tests[:_MAX_LOST]]
    lines += [f"and {len(tests) - _MAX_LOST:,} more"] if len(tests) > _MAX_LOST else []
    return paragraphs(f"**{heading}** ({count(len(tests), 'test')})", block(lines), advice) if tests else None
