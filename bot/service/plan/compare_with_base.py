"""Adds to a plan what its jobs on the merge base need: the entries and fingerprints that it has there."""

from dataclasses import replace

from bot.service.context import ServiceContext
from bot.service.plan import make_plan
from bot.service.plan.revisions import Revision
from bot.store.models import Change
from pipelines.planning.fingerprints import Fingerprint, fingerprint
from pipelines.planning.input_rules import Inputs
from pipelines.planning.model import Plan, PlannedShard
from pipelines.planning.planner import with_merge_base
from pipelines.planning.stage_selection import SelectedStage
from pipelines.worker.protocol.spec_and_report import EntrySpec


def compared_with_base(service: ServiceContext, change: Change, revision: Revision, plan: Plan) -> Plan:
    if revision.merge_base is None:
        return plan
    tree, catalog = revision.merge_base.tree, revision.catalog
    # A merge group's parent already has the files that the pull requests ahead of it add.
    inputs = Inputs(tree, catalog.table, added=[path for path in revision.added if path in tree])
    plan = with_merge_base(plan, inputs, catalog=catalog, before=revision.catalog_before)
    if not revision.required.unedited:
        return plan
    digests = _unedited_digests(service, change, revision, plan)
    return replace(plan, shards=[_as_on_base(shard, digests[shard.stage.name]) for shard in plan.shards])


def _unedited_digests(
    service: ServiceContext, change: Change, revision: Revision, plan: Plan
) -> dict[str, str]:
    """Return the digest that each of the plan's stages has without the change's edits to the table."""
    catalog, unedited = revision.catalog, revision.required.unedited
    table = replace(catalog.table, stages=tuple(unedited.get(one.name, one) for one in catalog.table.stages))
    before = replace(revision, catalog=replace(catalog, table=table))
    planned = {shard.stage.name for shard in plan.shards}
    choices = [
        SelectedStage(stage, frozenset(range(1, stage.shards + 1)))
        for stage in table.stages
        if stage.name in planned or stage.kind == "build"
    ]
    shards = make_plan.make_plan(
        service, change, before, make_plan.stage_requests(service, before, choices)
    ).shards
    return {shard.stage.name: shard.stage_digest for shard in shards}


def _as_on_base(shard: PlannedShard, stage_digest: str) -> PlannedShard:
    def rekeyed(spec: EntrySpec, key: str) -> str:
        return str(fingerprint(spec, files=Fingerprint.parse(key).files, stage=stage_digest))

    for entry in shard.entries:
        entry.base_fingerprint = entry.base_fingerprint and rekeyed(entry.spec, entry.base_fingerprint)
    listed = shard.base_entries and tuple(
        replace(entry, fingerprint=rekeyed(entry.spec, entry.fingerprint)) for entry in shard.base_entries
    )
    return replace(shard, base_entries=listed)
