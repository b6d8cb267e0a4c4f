"""Stores what a passed pipeline left unproven as overrides, or keeps its gate pending."""

from collections import defaultdict
from dataclasses import replace

from bot.pipeline_notes import GroupNotes, PauseNote, StageEntry
from bot.service.context import ServiceContext
from bot.service.progress.observed_inputs import ObservedInputs
from bot.service.progress.shard_states import is_tolerated
from bot.store.database import Session
from bot.store.models import Pause, Pipeline
from bot.store.overrides import add_override
from bot.store.pipelines import passed_on_same_commit
from pipelines.planning import verdict


def tolerated(pipeline: Pipeline) -> tuple[str, ...]:
    """Return the failed tests that were let through because the base fails in the same way."""
    shards = (shard for shard in pipeline.shards if pipeline.tolerant and not shard.is_build)
    entries = (entry for shard in shards for entry in shard.entries)
    return tuple(
        dict.fromkeys(test for entry in entries if is_tolerated(entry) for test in entry.causes or ())
    )


def pauses(session: Session, pipeline: Pipeline) -> tuple[PauseNote, ...]:
    used = (session.get_one(Pause, pause_id) for pause_id in _paused_entries(pipeline))
    return tuple(
        PauseNote(pause.platform, pause.who, pause.reason, pause.expires_at.isoformat(" ", "minutes"))
        for pause in used
    )


def hold_or_store_overrides(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    """For a full run that passed, keep the gate pending or store who accepts what it left unproven."""
    if pipeline.notes.group is not None:
        _hold_group(pipeline, pipeline.notes.group)
    else:
        _hold_or_store_coverage(context, session, pipeline)
    for pause_id, unproven in () if pipeline.hold else _paused_entries(pipeline).items():
        pause = session.get_one(Pause, pause_id)
        add_override(session, pipeline, "pause", pause.who, pause.reason, unproven, now=context.now())


def _hold_group(pipeline: Pipeline, group: GroupNotes) -> None:
    """Nobody comments on a merge group, so only what was accepted on its pull requests counts."""
    notes, accepted = pipeline.notes, set(group.accepted)
    given_up = [*notes.given_up, *(line for lines in group.unproven_ahead.values() for line in lines)]
    pipeline.hold = verdict.hold(
        behind=False,
        lost=notes.lost,
        compared=not notes.base_unavailable,
        accepted=accepted.issuperset([*notes.lost.unexplained, *notes.base_unavailable]),
        gives_up_coverage=bool(given_up),
        may_override=accepted.issuperset(given_up),
    )


def _hold_or_store_coverage(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    accepted_by = pipeline.notes.lost_accepted_by or _accepted_earlier(session, pipeline)
    pipeline.notes = notes = replace(pipeline.notes, lost_accepted_by=accepted_by)
    pipeline.hold = verdict.hold(
        behind=pipeline.hold == "behind" or ObservedInputs(session, pipeline).is_behind(),
        lost=notes.lost,
        compared=not notes.base_unavailable,
        accepted=bool(accepted_by),
        gives_up_coverage=bool(notes.given_up),
        may_override=pipeline.may_override,
    )
    if pipeline.hold:
        return

    now = context.now()
    if notes.given_up:
        reason, unproven = "\n".join(notes.given_up), list(notes.entries_removed)
        add_override(session, pipeline, "coverage", pipeline.requested_by, reason, unproven, now=now)
    if accepted := [*notes.lost.unexplained, *notes.base_unavailable]:
        add_override(session, pipeline, "coverage", accepted_by, "\n".join(accepted), [], now=now)


def _accepted_earlier(session: Session, pipeline: Pipeline) -> str:
    """Return who has already accepted the loss of these tests on this commit, or an empty string."""
    lost = set(pipeline.notes.lost.unexplained)
    if not lost or pipeline.notes.base_unavailable:
        return ""
    earlier = passed_on_same_commit(session, pipeline)
    accepting = (run.notes for run in earlier if lost <= set(run.notes.lost.unexplained))
    return next((notes.lost_accepted_by for notes in accepting if notes.lost_accepted_by), "")


def _paused_entries(pipeline: Pipeline) -> dict[int, list[StageEntry]]:
    by_pause: dict[int, list[StageEntry]] = defaultdict(list)
    for shard in pipeline.shards:
        if shard.pause_id is not None:
            by_pause[shard.pause_id] += [
                StageEntry(shard.stage, e.entry) for e in shard.entries if e.action == "run"
            ]
    return by_pause
