"""Carries the overrides of a merge group's pull requests over to the group, for what they covered."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from bot.pipeline_notes import QueuedPullRequest, StageEntry
from bot.store.changes import find_change
from bot.store.database import Session
from bot.store.models import Override, Pipeline
from bot.store.overrides import overrides_of
from bot.store.pipelines import deciding_pipeline, runs_of_commit
from bot.store.voiding import rests_on_voided_result
from pipelines.planning import verdict
from pipelines.planning.fingerprints import reuse_key
from pipelines.planning.model import Plan, PlannedShard


@dataclass(frozen=True, kw_only=True)
class CarriedOverrides:
    # The `skip` or `reuse-pipeline` of the group's own pull request, and those that its parent relies on.
    own: Sequence[Override] = ()
    ahead: Sequence[Override] = ()
    # The fingerprints that those excuse, in the commit of the group directly ahead.
    fingerprints_ahead: Collection[str] = ()
    commit_ahead: str = ""
    # The coverage that the pull requests give up, and the tests that they lose, with someone's approval.
    accepted: tuple[str, ...] = ()


def carried_overrides(
    session: Session, repository: str, branch: str, queued: QueuedPullRequest, *, parent: Pipeline | None
) -> CarriedOverrides:
    """`parent` is the pipeline of the group directly ahead."""
    carried = CarriedOverrides()
    if parent is not None and (group := parent.notes.group):
        carried = CarriedOverrides(
            ahead=_excusing_entries(session, parent),
            fingerprints_ahead=group.overridden_fingerprints,
            commit_ahead=parent.commit,
            accepted=group.accepted,
        )
    change = find_change(session, repository, "pull_request", queued.number)
    head = change and deciding_pipeline(session, change, queued.head)
    # `behind` only says that the base has moved, which the group is there to test.
    if not head or head.state != "success" or head.hold not in (None, "behind") or head.base_branch != branch:
        return carried
    own = () if rests_on_voided_result(session, head) else _excusing_entries(session, head)
    accepted = (line for pipeline in _approved(session, head) for line in pipeline.notes.unproven_coverage)
    return replace(carried, own=own, accepted=tuple(dict.fromkeys((*carried.accepted, *accepted))))


def _approved(session: Session, head: Pipeline) -> list[Pipeline]:
    """Return the pipelines whose findings someone accepted when the deciding pipeline turned green."""
    if head.command == "run":
        return [head] if any(one.kind == "coverage" for one in overrides_of(session, head)) else []
    # An override runs nothing, so what it accepts was found by the runs before it.
    source = [session.get_one(Pipeline, head.source_id)] if head.source_id else []
    return [head, *source, *runs_of_commit(session, head.change, head.commit)]


def without_overridden(plan: Plan, carried: CarriedOverrides) -> tuple[Plan, dict[StageEntry, str]]:
    """Take out the unproven entries that an override covers. Return the rest, and their fingerprints."""
    unproven = [row for shard in plan.shards for row in _unproven(shard)]
    covered = {entry for override in carried.own for entry in override.unproven}
    keys = set(map(reuse_key, carried.fingerprints_ahead))
    alike = (
        entry for shard in plan.shards for entry in shard.entries if reuse_key(entry.fingerprint) in keys
    )
    # No run will check this guess, and an entry's last record may be older than the overridden change.
    unaltered = (
        entry.fingerprint
        for entry in alike
        if plan.expects_same(replace(entry, last_inputs=()), carried.commit_ahead)
    )
    excused = verdict.overridden_in_group(
        unproven, covered=covered, ahead={*carried.fingerprints_ahead, *unaltered}
    )
    # The entries that still run need their builds, overridden or not.
    needed = {
        build
        for shard in plan.shards
        for *_, key in _unproven(shard)
        if key not in excused
        for build in shard.builds
    }
    overridden = {
        StageEntry(stage, entry): key
        for stage, entry, key in unproven
        if key in excused and stage not in needed
    }
    shards, left_out = [], {stage for stage, _ in overridden}
    for shard in plan.shards:
        entries = [
            replace(entry, whole=None if shard.stage.name in left_out else entry.whole)
            for entry in shard.entries
            if (shard.stage.name, entry.spec.text) not in overridden
        ]
        listed = shard.base_entries and tuple(
            entry for entry in shard.base_entries if (shard.stage.name, entry.spec.text) not in overridden
        )
        if entries or not (shard.entries or (shard.stage.name, shard.stage.name) in overridden):
            builds = tuple(build for build in shard.builds if build not in left_out)
            shards.append(replace(shard, entries=entries, base_entries=listed, builds=builds))
    return replace(plan, shards=shards), overridden


def _unproven(shard: PlannedShard) -> Iterator[tuple[str, str, str]]:
    stage = shard.stage.name
    if not shard.entries:
        # Such a stage has an error. An override names the stage itself, and it has no fingerprint.
        yield stage, stage, stage
    yield from (
        (stage, entry.spec.text, entry.fingerprint) for entry in shard.entries if entry.action == "run"
    )


def _excusing_entries(session: Session, pipeline: Pipeline) -> list[Override]:
    return [one for one in overrides_of(session, pipeline) if one.kind in ("skip", "reuse-pipeline")]
