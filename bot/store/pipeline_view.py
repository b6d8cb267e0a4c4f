"""Loads a stored pipeline as a `PipelineView`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, Row, null, select
from sqlalchemy.orm import Session

from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry
from bot.views import EntryView, PipelineView, ShardView
from pipelines.triage.blame_rules import with_blame
from pipelines.worker.protocol.spec_and_report import TestReport


def entry_views(session: Session, *conditions: ColumnElement[bool], with_tests: bool) -> list[EntryView]:
    """Load the entries that meet the conditions, in the order of their ids. The tests are the costly part."""
    query = (
        select(
            ShardEntry.id,
            ShardEntry.entry,
            ShardEntry.action,
            ShardEntry.why,
            ShardEntry.fingerprint,
            ShardEntry.job_id,
            ShardEntry.causes,
            Shard.name,
            (Job.pipeline_id != Shard.pipeline_id).label("adopted"),
            Result.outcome,
            Result.message,
            Result.seconds,
            Result.pipeline_id,
            Result.void_reason,
            Result.tests if with_tests else null().label("tests"),
        )
        .join_from(Shard, ShardEntry)
        .outerjoin(Job, ShardEntry.job_id == Job.id)
        .outerjoin(Result, ShardEntry.result_id == Result.id)
    )
    return [
        EntryView(
            id=row.id,
            shard=row.name,
            entry=row.entry,
            action=row.action,
            why=row.why,
            fingerprint=row.fingerprint,
            job=row.job_id,
            adopted=bool(row.adopted),
            outcome="waived" if row.action == "waived" else row.outcome,
            message=row.message or "",
            seconds=row.seconds,
            source=row.pipeline_id if row.action == "reused" else None,
            void_reason=row.void_reason,
            tests=[with_blame(test, row.causes) for test in row.tests or ()],
        )
        # With ORDER BY, PostgreSQL may walk the entries of all pipelines in the order of their ids.
        for row in sorted(session.execute(query.where(*conditions)), key=lambda row: row.id)
    ]


def pipeline_view(
    session: Session, pipeline: Pipeline, *, loaded: Sequence[EntryView] | None = None
) -> PipelineView:
    """Load a pipeline. Its page passes the few entries that it needs as `loaded`: there may be 10,000."""
    in_pipeline = Shard.pipeline_id == pipeline.id
    entries: dict[str, list[EntryView]] = defaultdict(list)
    for entry in entry_views(session, in_pipeline, with_tests=True) if loaded is None else loaded:
        entries[entry.shard].append(entry)

    @cache
    def patterns_of(job: str) -> tuple[str, ...]:
        specs = session.get_one(Job, job).spec.entries
        # The rest of a split folder has the folder's text, which names the files too.
        folders = {spec.within for spec in specs if spec.rest is not None and not spec.only}
        specs = tuple(spec for spec in specs if spec.rest is not None or spec.within not in folders)
        patterns = (spec.only.patterns if spec.only and spec.only.patterns else [spec.text] for spec in specs)
        return tuple(dict.fromkeys(chain.from_iterable(patterns)))

    def completed(entry: EntryView, shard: Row[*tuple[Any, ...]]) -> EntryView:
        if entry.outcome == "failed" and entry.job:
            return replace(entry, ran_with=patterns_of(entry.job))
        # An entry that pytest never collected is counted and listed as one test.
        if entry.action == "waived":
            return replace(entry, tests=[TestReport(id=entry.entry, outcome="waived")])
        if entry.outcome is None and shard.infrastructure:
            lost = TestReport(id=entry.entry, outcome="failed", cause="infrastructure", message=shard.note)
            return replace(entry, tests=[lost])
        return entry

    def shard_view(shard: Row[*tuple[Any, ...]]) -> ShardView:
        job_ids = dict.fromkeys(entry.job for entry in entries[shard.name] if entry.job)
        jobs = [job for job_id in job_ids if (job := session.get_one(Job, job_id)).submitted_at]
        return ShardView(
            name=shard.name,
            stage=shard.stage,
            platform=shard.platform,
            sm=shard.sm,
            phase=shard.phase,
            gpus=shard.gpus,
            state=shard.state,
            note=shard.note,
            entries=[completed(entry, shard) for entry in entries[shard.name]],
            jobs=[job.id for job in jobs],
            debug_command=next((job.debug_command for job in jobs if job.debug_command), None),
        )

    place = (Shard.name, Shard.stage, Shard.platform, Shard.sm, Shard.phase, Shard.gpus)
    shards = select(*place, Shard.state, Shard.note, Shard.infrastructure).where(in_pipeline)
    return PipelineView(
        number=pipeline.id,
        command=pipeline.command,
        commit=pipeline.commit,
        base_branch=pipeline.base_branch,
        tested_merge=pipeline.merge_commit is not None,
        state=pipeline.state,
        requested_by=pipeline.requested_by,
        invocation_url=pipeline.invocation_url,
        gpu_seconds_spent=pipeline.gpu_seconds_spent,
        gpu_seconds_saved=pipeline.gpu_seconds_saved,
        shards=[shard_view(shard) for shard in session.execute(shards.order_by(Shard.id)).all()],
        notes=pipeline.notes,
    )


def has_changed_state(session: Session, pipeline: Pipeline, view: PipelineView) -> bool:
    """Say whether the pipeline or a shard has changed state since `view`, without loading a new view."""
    states = session.scalars(select(Shard.state).filter_by(pipeline_id=pipeline.id).order_by(Shard.id)).all()
    return (pipeline.state, states) != (view.state, [shard.state for shard in view.shards])
