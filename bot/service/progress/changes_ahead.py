"""Finds which pull request ahead in the merge queue caused a failure that a group's parent has too."""

from dataclasses import replace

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


def _tests_with_cause(pipeline: Pipeline, wanted: Cause) -> set[str]:
    entries = (entry for shard in pipeline.shards for entry in shard.entries)
    return {test for entry in entries for test, cause in (entry.causes or {}).items() if cause == wanted}
