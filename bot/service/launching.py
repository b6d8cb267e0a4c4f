"""Stores a plan as a pipeline's shards and jobs."""

import uuid
from dataclasses import replace
from datetime import datetime

from sqlalchemy.orm import Session

from bot.commands.model import Run
from bot.service.context import Context
from bot.service.planning import opening_state
from bot.service.revisions import Revision
from bot.store.models import Job, Need, Pipeline, Shard
from bot.views import AuditTrail
from pipelines.planning.plan import Plan, PlannedShard
from pipelines.worker.protocol import JobSpec

_MAX_TRAIL_FILES = 50


def new_job_id() -> str:
    return uuid.uuid4().hex[:20]


def adopted_jobs(plan: Plan) -> set[str]:
    return {entry.adopted.id for shard in plan.shards for entry in shard.entries if entry.adopted}


def audit_trails(plan: Plan, revision: Revision) -> dict[str, AuditTrail]:
    """Note now, while git is at hand, what a failed audit would have to report."""
    audited = (e.evidence for shard in plan.shards for e in shard.entries if e.evidence and e.action == "run")
    trails = {}
    for commit in {evidence.commit for evidence in audited}:
        files = revision.inputs.group(revision.git.changed_paths(commit, revision.commit) or ()).paths
        rules = (f"{rule.source}: {', '.join(rule.paths)}" for rule in revision.inputs.rules_matching(files))
        trails[commit] = AuditTrail(files=tuple(files[:_MAX_TRAIL_FILES]), rules=tuple(rules))
    return trails


def store_plan(
    context: Context, session: Session, pipeline: Pipeline, plan: Plan, revision: Revision, run: Run
) -> None:
    """Add the shards and their jobs, all blocked: the reconciler releases them."""
    job_for: dict[str, str] = {}
    for position, planned in enumerate(plan.shards):
        state, note = opening_state(planned)
        if state == "planned" and any(entry.needs_job for entry in planned.entries):
            debug_seconds = context.settings.debug_minutes * 60 if run.debug and planned.asked else 0
            spec = replace(
                _spec(planned, revision), detailed_log=run.detailed_log, debug_seconds=debug_seconds
            )
            job = _job(pipeline, planned, spec, position, high_priority=run.high_priority, now=context.now())
            session.add(job)
            job_for |= dict.fromkeys(job.fingerprints.values(), job.id)
        needs = [
            Need(
                entry=entry.spec.text,
                fingerprint=entry.fingerprint,
                action=entry.action,
                why=entry.why,
                job_id=entry.adopted.id if entry.adopted else job_for.get(entry.fingerprint),
                result_id=entry.evidence.result if entry.evidence and entry.action == "reused" else None,
                audited_id=entry.evidence.result if entry.evidence and entry.action == "run" else None,
            )
            for entry in planned.entries
        ]
        session.add(
            Shard(
                pipeline_id=pipeline.id,
                name=planned.name,
                stage=planned.stage.name,
                platform=planned.stage.platform.name,
                phase=planned.phase,
                gpus=planned.gpus,
                builds=planned.builds,
                state=state,
                note=note,
                needs=needs,
            )
        )
    for job_id in adopted_jobs(plan):
        session.get_one(Job, job_id).high_priority |= run.high_priority
    pipeline.change.layout = {stage: dict(dealt) for stage, dealt in plan.layout.items()}
    session.flush()
    # What was just built from ids is loaded again with its relations.
    session.expire_all()


def _spec(shard: PlannedShard, revision: Revision) -> JobSpec:
    stage, platform = shard.stage, shard.stage.platform
    return JobSpec(
        id=new_job_id(),
        stage=shard.name,
        local_repository=str(revision.git.path),
        clone_url=revision.clone_url,
        commit=revision.commit,
        platform=platform.name,
        sm=platform.sm,
        gpus=shard.gpus,
        nodes=stage.nodes,
        label=platform.label,
        image=platform.image,
        tests_root=revision.catalog.table.tests_root,
        python=stage.python,
        setup=stage.setup,
        run=stage.run,
        entries=tuple(entry.spec for entry in shard.entries if entry.needs_job),
        artifacts=stage.artifacts,
        timeout_seconds=stage.timeout_minutes * 60,
    )


def _job(
    pipeline: Pipeline,
    shard: PlannedShard,
    spec: JobSpec,
    position: int,
    *,
    high_priority: bool,
    now: datetime,
) -> Job:
    return Job(
        id=spec.id,
        change_id=pipeline.change_id,
        pipeline_id=pipeline.id,
        shard=shard.name,
        platform=spec.platform,
        gpus=spec.gpus,
        commit=spec.commit,
        position=position,
        high_priority=high_priority,
        spec=spec,
        fingerprints={entry.spec.text: entry.fingerprint for entry in shard.entries if entry.needs_job},
        state="blocked",
        created_at=now,
    )
