"""Runs waived tests after a post-merge pipeline, to learn which waivers can go. A probe gates nothing."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.service.context import ServiceContext, StoreContext
from bot.service.dispatch.jobs import add_job, stop_jobs
from bot.service.plan.revisions import Revision
from bot.service.plan.store_plan import job_spec
from bot.service.progress.shard_states import builds_in
from bot.store.changes import live_jobs
from bot.store.models import Job, Pipeline, WaiverGrid
from bot.store.models.waivers import GridCell, WaiverFacts
from bot.store.pauses import active_pauses
from bot.store.waivers import forget_before, standing_waivers, store_outcomes, store_waivers, waiver_key
from pipelines.catalog.mapping.mapper import Mapper
from pipelines.catalog.waivers.in_force import matrix
from pipelines.planning.plan import Plan
from pipelines.planning.selection import after_merge
from pipelines.triage.probes import probe_outcomes
from pipelines.worker.protocol.model import EntrySpec, JobReport

# A probe's job goes by its stage's name and this.
_SUFFIX = "-Probe"


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A commit's waivers by key, what they leave of each model, and what each stage's probe would run."""

    waivers: dict[str, WaiverFacts]
    cells: tuple[GridCell, ...]
    entries: dict[str, tuple[EntrySpec, ...]]


def survey(context: ServiceContext, revision: Revision) -> Survey:
    """Work out where each waiver applies. It reads git and asks the executor, so hold no transaction."""
    catalog, table = revision.catalog, revision.catalog.table
    mapper = Mapper(catalog, revision.files)
    # Stages that take turns are no more in number than all the stages.
    regular = {name for turn in range(len(table.stages)) for name in after_merge(table, turn=turn + 1)}
    places: dict[str, dict[str, None]] = defaultdict(dict)
    entries = {}
    for stage in table.stages:
        specs = []
        for entry in catalog.entries(stage):
            waivers = [w for w in catalog.waivers_on(stage, entry) if mapper.touches(w, entry, entry.targets)]
            for waiver in waivers:
                places[waiver_key(waiver)][stage.name] = None
            if rules := tuple(filter(None, map(catalog.rule, waivers))):
                specs.append(replace(catalog.spec(stage, entry), waivers=rules, probe=True))
        # A plan shows no obstacle for a stage that is wholly waived, so the executor is asked again.
        if specs and stage.name in regular and not context.executor.support(stage).obstacle:
            entries[stage.name] = tuple(specs)

    facts = {
        key: WaiverFacts(
            line=waiver.source.line,
            text=waiver.text,
            entry=waiver.entry,
            marker=waiver.marker,
            reason=waiver.reason,
            owner=waiver.owner,
            expires=waiver.expires,
            model_patterns=catalog.model_patterns(waiver) or (),
            probed=tuple(name for name in places[key] if name in entries),
            unprobed=tuple(name for name in places[key] if name not in entries),
        )
        for waiver in catalog.waivers
        for key in [waiver_key(waiver)]
    }
    return Survey(waivers=facts, cells=_cells(mapper), entries=entries)


def plan(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    plan: Plan,
    revision: Revision,
    survey: Survey,
) -> None:
    """Record the branch's waivers, and add a blocked probe for each of the plan's stages that has some."""
    now, settings = context.now(), context.settings
    grid = WaiverGrid(
        change_id=pipeline.change_id,
        commit=revision.commit,
        seen_at=now,
        models=dict(revision.catalog.table.models),
        cells=survey.cells,
    )
    store_waivers(session, grid, survey.waivers)
    forget_before(session, pipeline.change_id, now - timedelta(days=settings.keep_history_days))
    if not (settings.probe_passes and pipeline.decides):
        return

    # An unfinished probe keeps its place. Were it replaced, a busy branch would never see one end.
    busy = {job.shard for job in live_jobs(session, pipeline.change) if job.purpose == "probe"}
    shards = {shard.stage.name: shard for shard in plan.shards if not (shard.error or shard.obstacle)}
    for position, (stage, shard) in enumerate(shards.items(), len(plan.shards)):
        if stage in survey.entries and stage + _SUFFIX not in busy:
            spec = replace(
                job_spec(shard, revision), stage=stage + _SUFFIX, entries=survey.entries[stage], artifacts=()
            )
            add_job(session, pipeline, spec, {}, position=position, now=now, purpose="probe")


def release(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    """Make an ended pipeline's probes ready; drop them after an abort, a failed build or a pause."""
    blocked = select(Job).filter_by(pipeline_id=pipeline.id, purpose="probe", state="blocked")
    if not (jobs := session.scalars(blocked).all()):
        return
    paused = active_pauses(session, context.now())
    builds = {shard.stage: shard.builds for shard in pipeline.shards}
    built = builds_in(shard for shard in pipeline.shards if shard.state == "passed")
    for job in jobs:
        needed = builds[job.shard.removesuffix(_SUFFIX)]
        if pipeline.state == "aborted" or job.platform in paused or not built.keys() >= set(needed):
            stop_jobs([job], now=context.now())
        else:
            job.spec = replace(job.spec, needs=tuple(built[build] for build in needed))
            job.state = "ready"


def record(desk: StoreContext, session: Session, job: Job, report: JobReport) -> None:
    """Store what an ended probe found, in place of results: it vouches for nothing."""
    stage = job.shard.removesuffix(_SUFFIX)
    outcomes = probe_outcomes(job.spec, report, session.get_one(WaiverGrid, job.change_id).models)
    found = {
        waiver.id: outcomes[subject]
        for waiver in standing_waivers(session, job.change_id)
        if (subject := (waiver.facts.entry, waiver.facts.model_patterns)) in outcomes
        and stage in waiver.facts.probed
        # A waiver that came later answers for a breakage that this commit may not have had.
        and waiver.first_seen_at <= job.created_at
    }
    store_outcomes(session, job, found, stage=stage, now=desk.now())
    session.get_one(Pipeline, job.pipeline_id).gpu_seconds_spent += job.gpus * report.seconds


def _cells(mapper: Mapper) -> tuple[GridCell, ...]:
    table = mapper.catalog.table
    sms = sorted({stage.platform.sm for stage in table.stages if stage.list}, key=lambda sm: sm or 0)
    return tuple(
        GridCell(
            model=cell.model,
            sm=cell.sm,
            state=cell.state,
            stages=tuple(stage.name for stage in cell.stages),
            lines=tuple(waiver.source.line for waiver in cell.waivers),
        )
        for cell in matrix(mapper, list(table.models), sms, table.stages)
    )
