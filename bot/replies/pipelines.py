"""A run's two comments, and the answers to `status` and `kill`."""

from collections.abc import Iterator, Sequence

from bot.replies import notes
from bot.replies.markup import block, code, count, duration, one_line, paragraphs, short
from bot.replies.stages import stage_table
from bot.replies.voice import Voice
from bot.views import Gate, PipelineView, ShardView

_MAX_FAILURES = 40


def progress(voice: Voice, view: PipelineView) -> str:
    """Write the first comment, which is edited as the stages move."""
    return paragraphs(voice.triggered(view), notes.partial_run(voice, view), stage_table(view.shards))


def verdict(voice: Voice, view: PipelineView, gate: Gate | None, *, debug_seconds: float) -> str:
    """Write the last comment. `gate` is None for a pipeline that sets none."""
    stopped = view.state == "aborted"
    given_up = view.notes.given_up and gate is not None and gate.state == "success"
    return paragraphs(
        voice.completed_with_status(view),
        _why_stopped(voice, view) if stopped else None,
        notes.partial_run(voice, view),
        failures(view.shards),
        # Most of an aborted pipeline's table would say "aborted".
        None if stopped else stage_table(view.shards),
        _debugging(view.shards, debug_seconds),
        None if stopped else notes.remarks(view),
        f"The coverage given up is stored as an override by {code(view.requested_by)}." if given_up else None,
        None if gate is None or stopped else gate_line(gate),
    )


def status(voice: Voice, commit: str, gate: Gate, view: PipelineView | None) -> str:
    opening = f"Commit {short(commit)}. {gate_line(gate)}"
    if view is None:
        return opening
    latest = (
        f"The latest pipeline is {voice.pipeline(view.number)} [ {view.command} ], on {short(view.commit)}, "
        f"asked for by {code(view.requested_by)}: {view.state.upper()}."
    )
    details = [failures(view.shards), stage_table(view.shards), notes.remarks(view)] if view.shards else []
    return paragraphs(opening, latest, notes.partial_run(voice, view), *details)


def killed(voice: Voice, view: PipelineView, *, anything_ran: bool) -> str:
    done = f"Successfully killed previous jobs for commit {short(view.commit)}"
    return f"{voice.completed(view)}\n{done if anything_ran else 'Nothing was running.'}"


def gate_line(gate: Gate) -> str:
    return f"Gate: **{gate.state}**. {code(gate.description)}"


def failures(shards: Sequence[ShardView]) -> str | None:
    """Name the failed tests with their first error lines, and the stages in error."""
    found = [(shard.name, *failure) for shard in shards for failure in _failures_of(shard)]
    if not found:
        return None
    lines: list[str] = []
    heading = None
    for shard, name, error in found[:_MAX_FAILURES]:
        if shard != heading:
            lines.append(heading := shard)
        lines += [f"  {one_line(text, limit=500)}" for text in [name] if text]
        lines += [f"    {one_line(text)}" for text in [error] if text]
    more = f"And {count(len(found) - _MAX_FAILURES, 'more failure')}." if len(found) > _MAX_FAILURES else None
    return paragraphs("What failed:", block(lines), more)


def _failures_of(shard: ShardView) -> Iterator[tuple[str, str]]:
    for test in shard.tests:
        if test.outcome == "failed":
            yield test.id, test.message
    for entry in shard.entries:
        unexplained = entry.outcome == "failed" and all(test.outcome != "failed" for test in entry.tests)
        if entry.outcome == "error" or unexplained:
            yield entry.entry, entry.message
    if shard.note and shard.state in ("error", "failed"):
        yield "", f"error: {shard.note}"


def _why_stopped(voice: Voice, view: PipelineView) -> str | None:
    by = view.notes.stopped_by
    reasons = {
        "superseded": f"{voice.pipeline(by)} takes its place.",
        "killed": f"It was stopped by {voice.command('kill')}.",
        "overridden": f"{voice.pipeline(by)} overrides the gate.",
        "closed": "The pull request was closed.",
        "pushed": (
            f"{short(by)} was pushed, and changes what it was testing. That needs {voice.command('run')}."
        ),
    }
    return view.notes.stop_reason and f"{reasons[view.notes.stop_reason]} What has passed stays reusable."


def _debugging(shards: Sequence[ShardView], seconds: float) -> str | None:
    commands = [one_line(shard.debug_command, limit=2000) for shard in shards if shard.debug_command]
    if not commands:
        return None
    return paragraphs(f"The workspace stays open for {duration(seconds)}. To get in:", block(commands))
