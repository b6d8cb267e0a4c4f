"""Adds to a plan what its jobs on the merge base need: the entries and fingerprints that it has there."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

from bot.service.context import ServiceContext
from bot.service.plan import make_plan
from bot.service.plan.revisions import Revision
from bot.store.models import Change
from bot.store.result_history import StoredHistory
from pipelines.catalog.split_entries import split_catalog
from pipelines.git import CommitFiles
from pipelines.planning.fingerprints import Fingerprint, fingerprint
from pipelines.planning.model import Plan, PlannedShard
from pipelines.planning.planner import with_merge_base
from pipelines.planning.reuse import Eligibility, ReuseDecider, oldest_reusable
from pipelines.planning.stage_selection import SelectedStage
from pipelines.planning.trees import tree_digest
from pipelines.worker.protocol.spec_and_report import EntrySpec


def compared_with_base(service: ServiceContext, change: Change, revision: Revision, plan: Plan) -> Plan:
    if revision.merge_base is None:
        return plan
    before = split_catalog(revision.catalog_before or revision.catalog, revision.merge_base)
    plan = with_merge_base(plan, revision.merge_base.tree, catalog=revision.parts, before=before)
    if revision.required.unedited:
        digests = _unedited_digests(service, change, revision, plan)
        plan = replace(plan, shards=[_as_on_base(shard, digests[shard.stage.name]) for shard in plan.shards])
    stored = _stored_fingerprints(service, change, revision, revision.merge_base, plan)
    return replace(
        plan,
        shards=[_with_base_fingerprints(shard, lambda _, key: stored.get(key, key)) for shard in plan.shards],
    )


def _stored_fingerprints(
    service: ServiceContext, change: Change, revision: Revision, base: CommitFiles, plan: Plan
) -> dict[str, str]:
    """Map the merge base's fingerprints to those of the results from other commits that hold for it."""
    wanted = [
        (shard.stage.platform.name, key)
        for shard in plan.shards
        for key in (
            *(e.base_fingerprint for e in shard.entries),
            *(e.fingerprint for e in shard.base_entries or ()),
        )
        if key
    ]
    with service.database.read() as session:
        history = StoredHistory(
            session=session,
            change=change,
            eligibility=Eligibility(since=oldest_reusable(service.now(), service.settings.reuse_days)),
            diff=lambda commit: revision.git.difference(commit, base.commit),
            artifacts_exist=partial(make_plan.artifacts_exist, service),
        )
        reuse = ReuseDecider(history, revision.rules, files=tree_digest(base.tree), variables=plan.variables)
        reuse.look_up(wanted)
        return {key: found.fingerprint for _, key in wanted for found in islice(reuse.holding(key), 1)}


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

    return _with_base_fingerprints(shard, rekeyed)


def _with_base_fingerprints(shard: PlannedShard, rekeyed: Callable[[EntrySpec, str], str]) -> PlannedShard:
    for entry in shard.entries:
        entry.base_fingerprint = entry.base_fingerprint and rekeyed(entry.spec, entry.base_fingerprint)
    listed = shard.base_entries and tuple(
        replace(entry, fingerprint=rekeyed(entry.spec, entry.fingerprint)) for entry in shard.base_entries
    )
    return replace(shard, base_entries=listed)
