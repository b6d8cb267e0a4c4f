"""Runs waived tests after a post-merge pipeline, to learn which waivers can go. Probes affect no gate."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

from bot.service.context import ServiceContext, StoreContext
from bot.service.plan.revisions import Revision
from bot.service.plan.store_plan import job_spec
from bot.service.post_merge.waiver_lists import grid_cells, waiver_facts
from bot.store.database import Session
from bot.store.jobs import add_job, jobs_started_by, live_jobs, release_job, stop_jobs
from bot.store.models import Job, Pipeline, WaiverGrid
from bot.store.models.waivers import GridCell, WaiverFacts
from bot.store.pauses import active_pauses
from bot.store.waivers import (
    PROBE_SUFFIX,
    current_waivers,
    forget_before,
    store_outcomes,
    store_waivers,
    waiver_key,
)
from pipelines.catalog.mapping.search import Mapper
from pipelines.planning.model import Plan
from pipelines.triage.probe_outcomes import probe_outcomes
from pipelines.worker.protocol.spec_and_report import EntrySpec, JobReport


@dataclass(frozen=True, kw_only=True)
class LocatedWaivers:
    """A commit's waivers by key, the resulting model coverage, and the entries of each stage's probe."""

    waivers: dict[str, WaiverFacts]
    cells: tuple[GridCell, ...]
    entries: dict[str, tuple[EntrySpec, ...]]


def locate_waivers(context: ServiceContext, revision: Revision, scheduled: Collection[str]) -> LocatedWaivers:
    """Find where each waiver applies, and which of those stages are `scheduled` on the branch.

    This reads git and calls the executor, so hold no transaction.
    """
    catalog, table = revision.catalog, revision.catalog.table
    mapper = Mapper(catalog, revision.files)
    stages_of: dict[str, dict[str, None]] = defaultdict(dict)
    entries = {}
    for stage in table.stages:
        specs = []
        for entry in catalog.entries(stage):
            waivers = [w for w in catalog.waivers_on(stage, entry) if mapper.touches(w, entry, entry.targets)]
            for waiver in waivers:
                stages_of[waiver_key(waiver)][stage.name] = None
            if rules := tuple(filter(None, map(catalog.rule, waivers))):
                specs.append(replace(catalog.spec(stage, entry), waivers=rules, probe=True))
        # A plan shows no obstacle for a stage that is wholly waived, so the executor is asked again.
        if specs and stage.name in scheduled and not context.executor.support(stage).obstacle:
            entries[stage.name] = tuple(specs)

    facts = waiver_facts(catalog)
    for key, waiver in zip(facts, catalog.waivers, strict=True):
        stages = stages_of[waiver_key(waiver)]
        facts[key] = replace(
            facts[key],
            probed=tuple(name for name in stages if name in entries),
            unprobed=tuple(name for name in stages if name not in entries),
        )
    return LocatedWaivers(waivers=facts, cells=grid_cells(mapper), entries=entries)


def add_probes(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    plan: Plan,
    revision: Revision,
    located: LocatedWaivers,
) -> None:
    """Record the branch's waivers, and add a blocked probe for each of the plan's stages that has some."""
    now, settings = context.now(), context.settings
    grid = WaiverGrid(
        change_id=pipeline.change_id,
        commit=revision.commit,
        seen_at=now,
        models=dict(revision.catalog.table.models),
        cells=located.cells,
    )
    store_waivers(session, grid, located.waivers)
    forget_before(session, pipeline.change_id, now - timedelta(days=settings.keep_history_days))
    if not (settings.probe_passes and pipeline.decides):
        return

    # An unfinished probe is not replaced, or none would ever finish on a busy branch.
    busy = {job.shard for job in live_jobs(session, pipeline.change) if job.purpose == "probe"}
    shards = {shard.stage.name: shard for shard in plan.shards if not (shard.error or shard.obstacle)}
    for position, (stage, shard) in enumerate(shards.items(), len(plan.shards)):
        if stage in located.entries and stage + PROBE_SUFFIX not in busy:
            spec = replace(
                job_spec(shard, revision),
                stage=stage + PROBE_SUFFIX,
                entries=located.entries[stage],
                artifacts=(),
            )
            add_job(session, pipeline, spec, {}, position=position, now=now, purpose="probe")


def release_probes(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    """Make an ended pipeline's probes ready, or stop them after an abort, a failed build or a pause."""
    jobs = [j for j in jobs_started_by(session, pipeline) if j.purpose == "probe" and j.state == "blocked"]
    paused = active_pauses(session, context.now())
    builds = {shard.stage: shard.builds for shard in pipeline.shards}
    built = {shard.stage: shard for shard in pipeline.shards if shard.is_build and shard.state == "passed"}
    for job in jobs:
        needed = builds[job.shard.removesuffix(PROBE_SUFFIX)]
        if pipeline.state == "aborted" or job.platform in paused or not built.keys() >= set(needed):
            stop_jobs([job], now=context.now())
        else:
            release_job(session, job, [built[build] for build in needed])


def record_probe(context: StoreContext, session: Session, job: Job, report: JobReport) -> None:
    """Store an ended probe's outcomes. They are not results, so they are never reused."""
    stage = job.shard.removesuffix(PROBE_SUFFIX)
    outcomes = probe_outcomes(job.spec, report, session.get_one(WaiverGrid, job.change_id).models)
    found = {
        waiver.id: outcomes[subject]
        for waiver in current_waivers(session, job.change_id)
        if (subject := (waiver.facts.entry, waiver.facts.model_patterns)) in outcomes
        and stage in waiver.facts.probed
        # A waiver that was added later covers a breakage that this commit may not have had.
        and waiver.first_seen_at <= job.created_at
    }
    store_outcomes(session, job, found, stage=stage, now=context.now())
    session.get_one(Pipeline, job.pipeline_id).gpu_seconds_spent += job.gpus * report.seconds
