"""Lets each shard's jobs start once the shards that it waits for have passed."""

from collections.abc import Callable

from bot.service.progress.shard_states import jobs_of
from bot.store.database import Session
from bot.store.jobs import release_job
from bot.store.models import Pipeline, Shard
from pipelines.planning.verdict import BROKEN, UNFINISHED


def release_shards(session: Session, pipeline: Pipeline, *, block: Callable[[Shard], None]) -> None:
    """A shard waits for its builds, and a multi-GPU shard also for all single-GPU tests.

    A failure among those blocks it, with or without fail-fast.
    """
    builds = {shard.stage: shard for shard in pipeline.shards if shard.is_build}
    for phase in sorted({shard.phase for shard in pipeline.shards}):
        tests = {shard.state for shard in pipeline.shards if shard.phase < phase and not shard.is_build}
        for shard in (s for s in pipeline.shards if s.phase == phase and s.state in UNFINISHED):
            states = tests | {builds[name].state for name in shard.builds}
            if not states.isdisjoint(UNFINISHED):
                continue
            if not states.isdisjoint((*BROKEN, "aborted")):
                block(shard)
                continue
            for job in jobs_of(shard):
                if job.state == "blocked" and (job.pipeline_id, job.shard) == (pipeline.id, shard.name):
                    release_job(session, job, [builds[name] for name in shard.builds])
