"""One pipeline with its stages. It may have 10,000 entries, so they are counted in SQL and not loaded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.pipeline_notes import StopReason
from bot.replies.remarks import remark_lines
from bot.replies.stage_table import why_runs
from bot.service.progress.gates import gate_of
from bot.store.models import Job, Override, Shard, ShardEntry
from bot.store.pipelines import deciding_pipeline
from bot.web.api.entry_groups import EntryGroup, entry_groups
from bot.web.api.failures import FailureGroup, failure_groups
from bot.web.api.jobs import JobSummary, job_summary
from bot.web.api.notices import pipeline_notices, view_for_notices
from bot.web.api.overrides import OverrideSummary, overrides_where
from bot.web.api.pipelines import PipelineSummary, find_pipeline, summarize
from bot.web.api.stages import StageSummary, stage_summaries
from bot.web.common.context import WebContext
from bot.web.common.paging import Page, PageRequest
from pipelines.planning.verdict import GateState

_MAX_REASONS = 12
_MAX_ARTIFACTS = 20


@dataclass(frozen=True, kw_only=True)
class Reuse:
    """The results taken from one earlier pipeline."""

    pipeline: int
    commit: str
    entries: int
    seconds: float
    voided: int


@dataclass(frozen=True, kw_only=True)
class Reason:
    """Why some entries could not be reused, in Markdown."""

    why: str
    entries: int


@dataclass(frozen=True, kw_only=True)
class Retried:
    """A test that passed only on a retry, and how often it had done so by then."""

    test: str
    flakes: int


@dataclass(frozen=True, kw_only=True)
class Artifact:
    job: str
    name: str


@dataclass(frozen=True, kw_only=True)
class GateNow:
    """The gate of a pipeline's commit as it stands now, and the pipeline that decides it."""

    state: GateState
    description: str
    pipeline: int | None
    is_head: bool


@dataclass(frozen=True, kw_only=True)
class Voided:
    """The pipeline's results that have been voided for one reason."""

    reason: str
    entries: int
    stages: list[str]


@dataclass(frozen=True, kw_only=True)
class PipelineDetail:
    """A pipeline, with its 12 commonest `reasons` and its first 20 `artifacts`.

    `notices` is what its reply says besides failures and stages, and includes `remarks`. Both are Markdown.
    `merge_commit` is what ran, if that was its commit merged into `merge_base`. A merge group holds the pull
    requests in `group`, its own last. `suspects` are a branch's commits since it was last tested.
    """

    pipeline: PipelineSummary
    invocation_url: str | None
    gate: GateNow | None
    voided: list[Voided]
    merge_base: str | None
    merge_commit: str | None
    group: list[str]
    suspects: list[str]
    partial_flags: list[str]
    stop_reason: StopReason | None
    remarks: list[str]
    notices: list[str]
    flaky: list[Retried]
    stages: list[StageSummary]
    probes: list[JobSummary]
    reused: list[Reuse]
    reasons: list[Reason]
    artifacts: list[Artifact]
    overrides: list[OverrideSummary]


@dataclass(frozen=True)
class DetailAndFailures:
    """All that a pipeline's page shows, from one snapshot of the database."""

    detail: PipelineDetail
    failures: Page[FailureGroup]


def pipeline_detail(session: Session, context: WebContext, pipeline: int) -> PipelineDetail:
    return _detail(session, context, pipeline, entry_groups(session, pipeline))


def detail_and_failures(
    session: Session, context: WebContext, paging: PageRequest, pipeline: int
) -> DetailAndFailures:
    groups = entry_groups(session, pipeline)
    return DetailAndFailures(
        _detail(session, context, pipeline, groups),
        failure_groups(session, context, paging, pipeline, groups),
    )


def _detail(
    session: Session, context: WebContext, pipeline: int, groups: Sequence[EntryGroup]
) -> PipelineDetail:
    row = find_pipeline(session, pipeline)
    view, notes = view_for_notices(session, row, groups), row.notes
    store = context.as_seen_by(row.change)
    gate, deciding = (
        gate_of(store, session, row.change, row.commit),
        deciding_pipeline(session, row.change, row.commit),
    )
    gate_now = GateNow(
        state=gate.state,
        description=gate.description,
        pipeline=deciding.id if deciding else None,
        is_head=row.change.head == row.commit,
    )
    probes = select(Job).filter_by(pipeline_id=pipeline, purpose="probe").where(Job.submitted_at.is_not(None))
    return PipelineDetail(
        pipeline=summarize(session, [row])[0],
        invocation_url=row.invocation_url,
        # Nobody waits for a branch's commit to be tested.
        gate=gate_now if deciding or row.change.kind != "branch" else None,
        voided=_voided(groups),
        merge_base=row.merge_base,
        merge_commit=row.merge_commit,
        group=[pull.number for pull in notes.group.pull_requests] if notes.group else [],
        suspects=list(notes.suspects),
        partial_flags=list(notes.partial_flags),
        stop_reason=notes.stop_reason,
        remarks=remark_lines(view, for_page=True),
        notices=pipeline_notices(store, view, gate if deciding is row else None),
        flaky=[Retried(test=test, flakes=count) for test, count in notes.flakes.items()],
        stages=stage_summaries(session, store.style, view, groups),
        probes=[job_summary(job) for job in session.scalars(probes.order_by(Job.position))],
        reused=_reused(groups),
        reasons=_reasons(session, pipeline),
        artifacts=_artifacts(session, pipeline),
        overrides=overrides_where(session, PageRequest(), Override.pipeline_id == pipeline).items,
    )


def _reused(groups: Sequence[EntryGroup]) -> list[Reuse]:
    by_source = defaultdict(list)
    for group in groups:
        if group.action == "reused" and group.result_pipeline:
            by_source[group.result_pipeline].append(group)
    return [
        Reuse(
            pipeline=number,
            commit=min(group.commit or "" for group in own),
            entries=sum(group.entries for group in own),
            seconds=sum(group.seconds or 0 for group in own),
            voided=sum(group.entries for group in own if group.void_reason is not None),
        )
        for number, own in sorted(by_source.items(), reverse=True)
    ]


def _voided(groups: Sequence[EntryGroup]) -> list[Voided]:
    by_reason = defaultdict(list)
    for group in groups:
        if group.void_reason is not None:
            by_reason[group.void_reason].append(group)
    return [
        Voided(reason=reason, entries=sum(g.entries for g in own), stages=sorted({g.shard for g in own}))
        for reason, own in sorted(by_reason.items())
    ]


def _reasons(session: Session, number: int) -> list[Reason]:
    query = (
        select(ShardEntry.why, func.count())
        .join(Shard)
        .where(Shard.pipeline_id == number, ShardEntry.action == "run", ShardEntry.why.is_not(None))
        .group_by(ShardEntry.why)
        .order_by(func.count().desc(), ShardEntry.why)
        .limit(_MAX_REASONS)
    )
    return [Reason(why=why_runs(why), entries=count) for why, count in session.execute(query) if why]


def _artifacts(session: Session, number: int) -> list[Artifact]:
    query = select(Job.id, Job.artifacts).where(Job.pipeline_id == number, Job.artifacts != ())
    rows = session.execute(query.order_by(Job.position).limit(_MAX_ARTIFACTS))
    return [Artifact(job=job, name=name) for job, names in rows for name in names][:_MAX_ARTIFACTS]
