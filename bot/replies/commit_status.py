"""The one-line description of a commit status."""

from collections import Counter

from bot.replies.markup import count, one_line, short
from bot.replies.opening_lines import ReplyStyle
from bot.views import CommandName, PipelineView
from pipelines.planning.verdict import BROKEN, GateReason
from pipelines.triage.groups import group_failures

# GitHub's limit.
_MAX_DESCRIPTION = 140
_MAX_BRANCH = 24


def summary(view: PipelineView) -> str:
    """Summarize a finished run: its test counts, and the failure that its reply leads with."""
    tests = [test for shard in view.shards for test in shard.tests]
    outcomes = Counter[str](test.outcome for test in tests)
    shown = ("passed", "failed", "skipped", *(rare for rare in ("flaky", "waived") if outcomes[rare]))
    counts = ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in shown)
    if view.state == "failure":
        broken = next(shard for shard in view.shards if shard.state in BROKEN)
        groups = group_failures((None, test) for test in tests if test.outcome == "failed")
        return f"{counts}; {groups[0].failures[0][1].id if groups else f'error in {broken.name}'}"
    if view.notes.group and view.notes.group.overridden and view.state == "success":
        return f"{counts}; {count(len(view.notes.group.overridden), 'entry', 'entries')} overridden"
    if view.notes.pauses and view.state == "success":
        return f"{counts}; {view.notes.pauses[0].platform} is paused and went untested"
    not_run = sum(shard.state == "not_run" for shard in view.shards)
    return f"{count(not_run, 'required stage')} could not run; {counts}" if not_run else counts


def override_summary(command: CommandName, who: str, reason: str, source: int | None) -> str:
    what = "Testing skipped" if command == "skip" else f"Pipeline {source} reused"
    return f"{what} by {who}" + (f": {reason}" if reason else "")


def description(
    style: ReplyStyle,
    reason: GateReason,
    *,
    pipeline: int | None = None,
    detail: str = "",
    base: tuple[str, str] | None = None,
) -> str:
    """`base` is the branch and the commit that the pipeline merged the head into."""
    run = f"{style.prefix} run"
    text = {
        "untested": f"Not tested yet; waiting for {run}",
        "pipeline": f"{style.pipeline(pipeline)}: {detail}",
        "override": detail,
        "retargeted": f"The base branch changed; waiting for {run}",
        "voided": f"A result of {style.pipeline(pipeline)} was voided; waiting for {run}",
        "behind": f"The tests passed, but the base has moved; waiting for {run}{' --merge' * style.terminal}",
        "group_unproven": f"{style.pipeline(pipeline)} could not prove this group; see its pull request",
        "lost_tests": f"Tests of the base no longer run; fix that, or {run} --accept-lost-tests",
        "not_compared": f"The tests passed, but the base's tests could not be listed; waiting for {run}",
        "needs_override": f"The tests passed with less coverage; someone who may override must {run}",
    }[reason]
    if base is None or reason in ("override", "retargeted"):
        return one_line(text, limit=_MAX_DESCRIPTION)
    on_base = f" (on {one_line(base[0], limit=_MAX_BRANCH)} at {short(base[1])})"
    return one_line(text, limit=_MAX_DESCRIPTION - len(on_base)) + on_base


def shared(pull_request: str, its_description: str) -> str:
    """Describe the gate of a commit that is also the head of another pull request, whose gate is worse."""
    return one_line(f"As head of #{pull_request}: {its_description}", limit=_MAX_DESCRIPTION)


RUNNING = "running"
ABORTED = "aborted"
GROUP_NOT_STARTED = "could not start; see the pull request"
NOT_STARTED = "Could not start; see the comment on the commit"
