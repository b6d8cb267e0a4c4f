"""What a passing pipeline did not prove, and under whose name that is stored."""

from collections import defaultdict

from sqlalchemy.orm import Session

from bot.service.context import Context
from bot.service.judging import fails_on_base
from bot.store.models import Override, Pause, Pipeline
from bot.store.results import tests_on_base
from bot.views import Listed, PauseNote, PipelineView

# Skipping a test that fails on the base gives up as much as waiving it.
_RAN = ("passed", "flaky", "failed")


def now_skipped(session: Session, pipeline: Pipeline, view: PipelineView) -> tuple[str, ...]:
    """Find the tests that skip here and ran on the base, or of which an edited file leaves that open."""
    edited = set(pipeline.notes.edited_files)
    found = []
    for shard in view.shards:
        for entry in shard.entries:
            skipped = [test.id for test in entry.tests if test.outcome == "skipped"]
            if not skipped:
                continue
            before = {
                t.id: t.outcome for t in tests_on_base(session, pipeline.change, shard.platform, entry.entry)
            }
            found += [
                test
                for test in skipped
                if (before[test] in _RAN if test in before else test.partition("::")[0] in edited)
            ]
    return tuple(dict.fromkeys(found))


def tolerated(pipeline: Pipeline) -> tuple[str, ...]:
    """Name the failed tests that were let through because the base fails in the same way."""
    needs = (need for shard in pipeline.shards if pipeline.tolerant and shard.phase for need in shard.needs)
    return tuple(dict.fromkeys(test for need in needs if fails_on_base(need) for test in need.causes or ()))


def pauses(session: Session, pipeline: Pipeline) -> tuple[PauseNote, ...]:
    used = (session.get_one(Pause, number) for number in _left_out(pipeline))
    return tuple(
        PauseNote(pause.platform, pause.who, pause.reason, pause.expires_at.isoformat(" ", "minutes"))
        for pause in used
    )


def store_overrides(context: Context, session: Session, pipeline: Pipeline) -> None:
    """Account for a full run's green. Without the right to give coverage up, the gate is held instead."""
    given_up = pipeline.notes.given_up
    if given_up and not pipeline.may_override:
        pipeline.hold = pipeline.hold or "needs_override"
    if pipeline.hold:
        return
    common = {"pipeline_id": pipeline.id, "commit": pipeline.commit, "created_at": context.now()}
    if given_up:
        unproven = list(pipeline.notes.entries_removed)
        session.add(
            Override(
                kind="coverage",
                who=pipeline.requested_by,
                reason="\n".join(given_up),
                unproven=unproven,
                **common,
            )
        )
    for number, unproven in _left_out(pipeline).items():
        pause = session.get_one(Pause, number)
        session.add(Override(kind="pause", who=pause.who, reason=pause.reason, unproven=unproven, **common))


def _left_out(pipeline: Pipeline) -> dict[int, list[Listed]]:
    by_pause: dict[int, list[Listed]] = defaultdict(list)
    for shard in pipeline.shards:
        if shard.pause_id is not None:
            by_pause[shard.pause_id] += [
                Listed(shard.stage, n.entry) for n in shard.needs if n.action == "run"
            ]
    return by_pause
