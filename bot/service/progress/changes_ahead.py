"""Finds what a merge group inherits from the groups ahead: their failures, and what they left unproven."""

from dataclasses import replace

from bot.pipeline_notes import GroupNotes
from bot.store.database import Session
from bot.store.merge_groups import groups_ahead
from bot.store.models import Pipeline
from pipelines.worker.protocol.spec_and_report import Cause


def find_culprits_ahead(session: Session, pipeline: Pipeline) -> bool:
    """Note who broke each inherited failure, or return True if a group ahead has yet to find that out."""
    inherited, group = _tests_with_cause(pipeline, "fails_on_base"), pipeline.notes.group
    if group is None or not inherited:
        return False
    culprits: dict[str, str] = {}
    for ahead in groups_ahead(session, pipeline):
        if ahead.state == "running" and inherited - culprits.keys():
            return True
        culprits = (
            dict.fromkeys(inherited & _tests_with_cause(ahead, "this_change"), ahead.change.name) | culprits
        )
    pipeline.notes = replace(
        pipeline.notes, group=replace(group, broken_ahead=dict(sorted(culprits.items())))
    )
    return False


def find_unproven_ahead(session: Session, pipeline: Pipeline) -> bool:
    """Note what the groups ahead of a passed one left unproven, or return True if one has no verdict yet.

    A queue can be set to land them all once this one is green. But it was only compared with its parent, and
    lacks the stages that their runs added.
    """
    group = pipeline.notes.group
    if group is None:
        return False
    unproven = {}
    for ahead in groups_ahead(session, pipeline):
        lines = _left_unproven(ahead, pipeline, group)
        # If one ahead was destroyed, this one is about to be, and its pull request needs no comment.
        if ahead.state == "running" or (lines and ahead.notes.stop_reason == "destroyed"):
            return True
        if lines:
            unproven[ahead.change.name] = lines
    pipeline.notes = replace(pipeline.notes, group=replace(group, unproven_ahead=unproven))
    return False


def _left_unproven(ahead: Pipeline, pipeline: Pipeline, group: GroupNotes) -> tuple[str, ...]:
    covered = {*(shard.stage for shard in pipeline.shards), *(entry.stage for entry in group.overridden)}
    failed = (shard.stage for shard in ahead.shards if shard.state != "passed" and shard.pause_id is None)
    lost = [line for line in ahead.notes.unproven_coverage if line not in group.accepted]
    results = (entry.result for shard in pipeline.shards for entry in shard.entries if lost and entry.result)
    regained = {test.id for result in results for test in result.tests if test.outcome in ("passed", "flaky")}
    stages = dict.fromkeys(stage for stage in failed if stage not in covered)
    return (*stages, *(line for line in lost if line not in regained))


def _tests_with_cause(pipeline: Pipeline, wanted: Cause) -> set[str]:
    entries = (entry for shard in pipeline.shards for entry in shard.entries)
    return {test for entry in entries for test, cause in (entry.causes or {}).items() if cause == wanted}
