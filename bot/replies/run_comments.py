"""The comments about a run: progress, verdict, `status` and `kill`."""

from collections import Counter
from collections.abc import Sequence

from bot.replies.failures import failure_report
from bot.replies.lost_tests import lost_tests
from bot.replies.markup import block, bullets, code, duration, folded, one_line, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.remarks import partial_run, remark_lines, remarks
from bot.replies.stage_table import stage_table, state_of
from bot.views import Gate, PipelineView, ShardView

# A reply aims at 60 lines, of which the outbox's marker takes 2.
_LINES = 58
_FEWEST_FAILURE_LINES = 36
_MAX_OPEN_STAGES = 6


def progress(style: ReplyStyle, view: PipelineView) -> str:
    """Return the first comment of a run, which is edited whenever a stage changes state."""
    return paragraphs(
        style.triggered(view), partial_run(style, view), stage_table(view.shards), report_link(view)
    )


def verdict(style: ReplyStyle, view: PipelineView, gate: Gate | None, *, debug_seconds: float) -> str:
    """Return the last comment of a run. `gate` is None if the pipeline does not set the gate."""
    stopped = view.state == "aborted"
    return _around_failures(
        style,
        view,
        before=[style.completed_with_status(view), *_leading_notices(style, view)],
        after=[
            *_trailing_notices(style, view, gate, debug_seconds=debug_seconds),
            # Most of an aborted pipeline's table would say "aborted".
            None if stopped else _stages(style, view),
            None if gate is None or stopped else gate_line(gate),
            report_link(view),
            None if stopped else _gpu_time(view),
        ],
    )


def notices(
    style: ReplyStyle,
    view: PipelineView,
    gate: Gate | None,
    *,
    debug_seconds: float,
    for_page: bool = False,
) -> list[str]:
    """Return all that a verdict says besides its failures, stages, gate and GPU time, for the page."""
    trailing = _trailing_notices(style, view, gate, debug_seconds=debug_seconds, for_page=for_page)
    return list(filter(None, [*_leading_notices(style, view), *trailing]))


def status(style: ReplyStyle, commit: str, gate: Gate, view: PipelineView | None) -> str:
    opening = f"Commit {short(commit)}. {gate_line(gate)}"
    if view is None:
        return opening
    latest = (
        f"The latest pipeline is {style.pipeline(view.number)} [ {view.command} ], on {short(view.commit)}, "
        f"asked for by {code(view.requested_by)}: {view.state.upper()}."
    )
    before = [opening, latest, partial_run(style, view)]
    details = [lost_tests(style, view), remarks(view), _stages(style, view)] if view.shards else []
    return _around_failures(style, view, before=before, after=[*details, report_link(view)])


def killed(style: ReplyStyle, view: PipelineView, *, anything_ran: bool) -> str:
    done = f"Successfully killed previous jobs for commit {short(view.commit)}"
    return f"{style.completed(view)}\n{done if anything_ran else 'Nothing was running.'}"


def gate_line(gate: Gate) -> str:
    return f"Gate: **{gate.state}**. {code(gate.description)}"


def report_link(view: PipelineView) -> str | None:
    return view.url and f"[CI report]({view.url})"


def _around_failures(
    style: ReplyStyle, view: PipelineView, *, before: Sequence[str | None], after: Sequence[str | None]
) -> str:
    """Join a reply's parts. The failures get the lines that the others leave."""
    taken = paragraphs(*before, *after).count("\n") + 2
    failures = failure_report(style, view, lines=max(_LINES - taken, _FEWEST_FAILURE_LINES))
    return paragraphs(*before, failures, *after)


def _leading_notices(style: ReplyStyle, view: PipelineView) -> list[str | None]:
    return [_why_stopped(style, view) if view.state == "aborted" else None, partial_run(style, view)]


def _trailing_notices(
    style: ReplyStyle,
    view: PipelineView,
    gate: Gate | None,
    *,
    debug_seconds: float,
    for_page: bool = False,
) -> list[str | None]:
    given_up = view.notes.given_up and gate is not None and gate.state == "success"
    return [
        lost_tests(style, view),
        _debugging(view.shards, debug_seconds),
        None if view.state == "aborted" else bullets(remark_lines(view, for_page=for_page)),
        f"The coverage given up is stored as an override by {code(view.requested_by)}." if given_up else None,
    ]


def _stages(style: ReplyStyle, view: PipelineView) -> str:
    """Return the stage table, folded if it is long and would distract from failures."""
    if style.terminal or view.state != "failure" or len(view.shards) <= _MAX_OPEN_STAGES:
        return stage_table(view.shards)
    states = Counter(map(state_of, view.shards))
    tally = ", ".join(f"{number:,} {state}" for state, number in sorted(states.items()))
    return folded(f"Stages: {tally}", stage_table(view.shards))


def _gpu_time(view: PipelineView) -> str:
    spent, saved = view.gpu_seconds_spent / 60, view.gpu_seconds_saved / 60
    return f"GPU-minutes: {spent:,.1f} spent, {saved:,.1f} saved by reuse."


def _why_stopped(style: ReplyStyle, view: PipelineView) -> str | None:
    by = view.notes.stopped_by
    reasons = {
        "superseded": f"{style.pipeline(by)} takes its place.",
        "killed": f"{code(by)} stopped it with `stagebot admin`."
        if by
        else f"It was stopped by {style.command('kill')}.",
        "overridden": f"{style.pipeline(by)} overrides the gate.",
        "destroyed": "Its merge group left the queue.",
        "abandoned": "Its `stagebot run` was killed.",
        "closed": "The pull request was closed.",
        "pushed": (
            f"{short(by)} was pushed, and changes what it was testing. Test it with {style.command('run')}."
        ),
    }
    return view.notes.stop_reason and f"{reasons[view.notes.stop_reason]} What has passed stays reusable."


def _debugging(shards: Sequence[ShardView], seconds: float) -> str | None:
    commands = [one_line(shard.debug_command, limit=2000) for shard in shards if shard.debug_command]
    if not commands:
        return None
    return paragraphs(f"The workspace stays open for {duration(seconds)}. To get in:", block(commands))
