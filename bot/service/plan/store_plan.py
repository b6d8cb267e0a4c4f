"""Stores a plan as a pipeline's shards and jobs."""

from dataclasses import replace

from bot.commands.model import RunCommand
from bot.pipeline_notes import AuditTrail
from bot.service.context import ServiceContext
from bot.service.plan.make_plan import initial_state
from bot.service.plan.revisions import Revision
from bot.store.database import Session
from bot.store.jobs import add_job
from bot.store.models import Job, Pipeline, Shard, ShardEntry
from bot.store.result_history import known_flakes
from pipelines.planning.changed_inputs import Comparisons
from pipelines.planning.model import Plan, PlannedShard
from pipelines.planning.trees import tree_digest
from pipelines.worker.protocol.spec_and_report import EntrySpec, JobSpec

_MAX_TRAIL_FILES = 50


def adopted_jobs(plan: Plan) -> set[str]:
    return {entry.adopted.id for shard in plan.shards for entry in shard.entries if entry.adopted}


def audit_trails(plan: Plan, revision: Revision) -> dict[str, AuditTrail]:
    """Return what a failed audit will have to report. The reconciler cannot read git later."""
    audited = (e.evidence for shard in plan.shards for e in shard.entries if e.evidence and e.action == "run")
    trails = {}
    for commit in {evidence.commit for evidence in audited}:
        files = revision.git.changed_paths(commit, revision.commit) or []
        rules = (f"{rule.source}: {', '.join(rule.paths)}" for rule in revision.rules.matching(files))
        trails[commit] = AuditTrail(files=tuple(files[:_MAX_TRAIL_FILES]), rules=tuple(rules))
    return trails


def _comparisons(plan: Plan, revision: Revision) -> Comparisons:
    adopted = {entry.adopted.commit for shard in plan.shards for entry in shard.entries if entry.adopted}
    commits = adopted | ({revision.merge_base.commit} if revision.merge_base else set())
    return Comparisons(
        files=tree_digest(revision.files.tree),
        rules=revision.rules,
        since={
            commit: found for commit in commits if (found := revision.git.difference(commit, revision.commit))
        },
        variables={platform: dict(digests) for platform, digests in plan.variables.items() if adopted},
    )


def store_plan(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    plan: Plan,
    revision: Revision,
    run: RunCommand,
) -> None:
    """Add the shards and their jobs, all blocked: the reconciler releases them."""
    pipeline.high_priority = run.high_priority
    pipeline.merge_commit = None if revision.commit == pipeline.commit else revision.commit
    pipeline.merge_base = revision.merge_base.commit if revision.merge_base else None
    pipeline.comparisons = _comparisons(plan, revision)
    after_merge = pipeline.command == "post-merge"
    flakes = known_flakes(
        session, pipeline.change.repository, outside=None if after_merge else pipeline.change
    )
    job_for: dict[str, str] = {}
    for position, planned in enumerate(plan.shards):
        state, note = initial_state(planned)
        if state == "planned" and any(entry.needs_job for entry in planned.entries):
            spec = job_spec(planned, revision)
            spec = replace(
                spec,
                entries=(*spec.entries, *_imported(planned)),
                earlier_failures=tuple(t for e in planned.entries if e.needs_job for t in e.earlier_failures),
                known_flakes=flakes,
                retry_seconds=0 if run.once else context.settings.retry_minutes * 60,
                unexcused=(*revision.test_edits.added, *revision.test_edits.edited),
                detailed_log=run.detailed_log,
                debug_seconds=context.settings.debug_minutes * 60 if run.debug and planned.asked else 0,
            )
            fingerprints = {
                entry.spec.text: entry.fingerprint for entry in planned.entries if entry.needs_job
            }
            job = add_job(session, pipeline, spec, fingerprints, position=position, now=context.now())
            job_for |= dict.fromkeys(job.fingerprints.values(), job.id)
        shard_entries = [
            ShardEntry(
                entry=entry.spec.text,
                fingerprint=entry.fingerprint,
                whole=entry.whole,
                base_fingerprint=entry.base_fingerprint,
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
                sm=planned.stage.platform.sm,
                phase=planned.phase,
                gpus=planned.gpus,
                builds=planned.builds,
                base_entries=planned.base_entries,
                state=state,
                note=note,
                entries=shard_entries,
            )
        )
    for job_id in adopted_jobs(plan):
        job = session.get_one(Job, job_id)
        job.high_priority, job.kept_until = job.high_priority or run.high_priority, None
    pipeline.change.layout = {stage: dict(shards) for stage, shards in plan.layout.items()}
    session.flush()
    # The new rows were linked by id, so reload them with their relationships.
    session.expire_all()


def _imported(shard: PlannedShard) -> list[EntrySpec]:
    """Return the entries that the shard's job must collect without running them."""
    running = [entry for entry in shard.entries if entry.needs_job]
    texts = {entry.spec.text for entry in running}
    others = dict.fromkeys(other for entry in running for other in entry.imports if other.text not in texts)
    return [replace(other, run_only=()) for other in others]


def job_spec(shard: PlannedShard, revision: Revision) -> JobSpec:
    """Return the spec of a job for the shard's entries that must run. `add_job` sets its id."""
    stage, platform = shard.stage, shard.stage.platform
    return JobSpec(
        id="",
        stage=shard.name,
        local_repository=str(revision.git.path),
        clone_url=revision.clone_url,
        commit=revision.commit,
        merge_parents=revision.merge_parents,
        trusted_commit=revision.trusted_commit,
        platform=platform.name,
        executor=platform.executor,
        cpu=platform.cpu,
        gpu=platform.gpu,
        sm=platform.sm,
        gpus=shard.gpus,
        nodes=stage.nodes,
        label=platform.label,
        image=platform.image,
        mounts=platform.mounts,
        tests_root=revision.catalog.table.tests_root,
        python=stage.python,
        python_from_change=stage.python in revision.unvetted,
        setup=stage.setup,
        env=dict(stage.env),
        args=stage.args,
        borrow=stage.borrow,
        borrowed_digest=revision.borrowed(stage.borrow),
        run=stage.run,
        entries=tuple(entry.spec for entry in shard.entries if entry.needs_job),
        checks_rules=bool(revision.catalog.table.inputs),
        artifacts=stage.artifacts,
        timeout_seconds=stage.timeout_minutes * 60,
    )
