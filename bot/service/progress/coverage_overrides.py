"""What a passing pipeline did not prove, and under whose name that is stored."""

from collections import defaultdict
from dataclasses import replace

from sqlalchemy.orm import Session

from bot.service.context import ServiceContext
from bot.service.progress.shard_states import is_tolerated
from bot.store.changes import pipelines_of
from bot.store.models import Override, Pause, Pipeline
from bot.views import PauseNote, StageEntry
from pipelines.planning import verdict


def tolerated(pipeline: Pipeline) -> tuple[str, ...]:
    """Name the failed tests that were let through because the base fails in the same way."""
    needs = (need for shard in pipeline.shards if pipeline.tolerant and shard.phase for need in shard.needs)
    return tuple(dict.fromkeys(test for need in needs if is_tolerated(need) for test in need.causes or ()))


def pauses(session: Session, pipeline: Pipeline) -> tuple[PauseNote, ...]:
    used = (session.get_one(Pause, number) for number in _left_out(pipeline))
    return tuple(
        PauseNote(pause.platform, pause.who, pause.reason, pause.expires_at.isoformat(" ", "minutes"))
        for pause in used
    )


def hold_or_store_overrides(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    """Hold the gate of a full run that passed, or store who answers for what it left unproven."""
    accepted_by = pipeline.notes.lost_accepted_by or _accepted_earlier(session, pipeline)
    pipeline.notes = notes = replace(pipeline.notes, lost_accepted_by=accepted_by)
    pipeline.hold = verdict.hold(
        behind=pipeline.hold == "behind",
        lost=notes.lost,
        compared=not notes.base_unavailable,
        accepted=bool(accepted_by),
        gives_up_coverage=bool(notes.given_up),
        may_override=pipeline.may_override,
    )
    if pipeline.hold:
        return

    common = {"pipeline_id": pipeline.id, "commit": pipeline.commit, "created_at": context.now()}
    if notes.given_up:
        reason, unproven = "\n".join(notes.given_up), list(notes.entries_removed)
        session.add(
            Override(kind="coverage", who=pipeline.requested_by, reason=reason, unproven=unproven, **common)
        )
    if accepted := [*notes.lost.unexplained, *notes.base_unavailable]:
        session.add(
            Override(kind="coverage", who=accepted_by, reason="\n".join(accepted), unproven=[], **common)
        )
    for number, unproven in _left_out(pipeline).items():
        pause = session.get_one(Pause, number)
        session.add(Override(kind="pause", who=pause.who, reason=pause.reason, unproven=unproven, **common))


def _accepted_earlier(session: Session, pipeline: Pipeline) -> str:
    """Name who has accepted the loss of these same tests on this commit, if anyone has."""
    lost = set(pipeline.notes.lost.unexplained)
    if not lost or pipeline.notes.base_unavailable:
        return ""
    same = (Pipeline.commit == pipeline.commit, Pipeline.base_branch == pipeline.base_branch)
    earlier = session.scalars(pipelines_of(pipeline.change, *same, Pipeline.state == "success"))
    accepting = (one.notes for one in earlier if lost <= set(one.notes.lost.unexplained))
    return next((notes.lost_accepted_by for notes in accepting if notes.lost_accepted_by), "")


def _left_out(pipeline: Pipeline) -> dict[int, list[StageEntry]]:
    by_pause: dict[int, list[StageEntry]] = defaultdict(list)
    for shard in pipeline.shards:
        if shard.pause_id is not None:
            by_pause[shard.pause_id] += [
                StageEntry(shard.stage, n.entry) for n in shard.needs if n.action == "run"
            ]
    return by_pause
