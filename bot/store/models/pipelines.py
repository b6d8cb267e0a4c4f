"""Pipelines, their shards and their jobs."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.pipeline_notes import Notes, StageEntry
from bot.store.models.base import Base, Id
from bot.store.models.changes import Change
from bot.store.models.results import Result
from bot.store.types import JsonDocument, SafeText
from bot.views import CommandName
from pipelines.planning.changed_inputs import Comparisons
from pipelines.planning.model import Action, BaseEntry, RunReason
from pipelines.planning.verdict import Hold, PipelineState, ShardState
from pipelines.worker.protocol.spec_and_report import Cause, JobSpec, Machine

# A job is `blocked` until the earlier phases have passed, then `ready` for the executor.
JobState = Literal["blocked", "ready", "submitted", "ended"]
LIVE_STATES: tuple[JobState, ...] = ("blocked", "ready", "submitted")
# Only a `verdict` job's results are evidence. A `cause` job tries a failure on the merge base, a `comparison`
# job lists the merge base's tests, and a `probe` runs waived tests.
Purpose = Literal["verdict", "cause", "comparison", "probe"]
OverrideKind = Literal["skip", "reuse-pipeline", "coverage", "pause"]


class Pipeline(Base):
    """The run of one command. `kill` and the overrides get a pipeline too, which runs no jobs."""

    __tablename__ = "pipelines"
    __table_args__ = (
        Index(None, "change_id", "id"),
        Index(None, "change_id", "state"),
        Index(None, "change_id", "commit"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    command: Mapped[CommandName]
    # The commit that it reports on.
    commit: Mapped[str]
    # What its jobs check out, if that differs: `commit` merged into `merge_base`.
    merge_commit: Mapped[str | None]
    base_branch: Mapped[str]
    requested_by: Mapped[str]
    invocation_url: Mapped[str | None]
    state: Mapped[PipelineState] = mapped_column(index=True)
    # A full run or an override. The newest of these on a commit decides its gate.
    decides: Mapped[bool] = mapped_column(default=False)
    # What keeps the gate pending although nothing failed.
    hold: Mapped[Hold | None]
    # The outcome in a few words, for the commit status.
    summary: Mapped[str] = mapped_column(SafeText, default="")
    fail_fast: Mapped[bool] = mapped_column(default=True)
    high_priority: Mapped[bool] = mapped_column(default=False)
    # The inbox event with its command, which retention may have deleted.
    event_id: Mapped[int | None] = mapped_column(Id)
    may_override: Mapped[bool] = mapped_column(default=False)
    # The names of the selected stages and shards.
    chosen: Mapped[list[str]] = mapped_column(JsonDocument(list[str]), default=list, deferred=True)
    # For a partial run, the fingerprints that a plain run still needs. None if a plain run cannot pass.
    lacking: Mapped[list[str] | None] = mapped_column(JsonDocument(list[str]), deferred=True)
    notes: Mapped[Notes] = mapped_column(JsonDocument(Notes), default=Notes)
    # For `reuse-pipeline`, the pipeline that is reused.
    source_id: Mapped[int | None] = mapped_column(ForeignKey("pipelines.id"))
    # The commit that failures are compared with.
    merge_base: Mapped[str | None]
    comparisons: Mapped[Comparisons | None] = mapped_column(JsonDocument(Comparisons), deferred=True)
    # A failure that the merge base has too does not fail the pipeline.
    tolerant: Mapped[bool] = mapped_column(default=False)
    # Its merge group has become part of the base branch.
    landed: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Set at its end: the GPU time of the jobs that it started, and of the results that it reused.
    gpu_seconds_spent: Mapped[float] = mapped_column(default=0)
    gpu_seconds_saved: Mapped[float] = mapped_column(default=0)
    created_at: Mapped[datetime]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)

    change: Mapped[Change] = relationship()
    shards: Mapped[list["Shard"]] = relationship(order_by="Shard.id")

    @property
    def tested_commit(self) -> str:
        return self.merge_commit or self.commit


class Shard(Base):
    __tablename__ = "shards"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"), index=True)
    name: Mapped[str]
    stage: Mapped[str]
    platform: Mapped[str]
    sm: Mapped[int | None]
    phase: Mapped[int]
    gpus: Mapped[int]
    builds: Mapped[tuple[str, ...]] = mapped_column(JsonDocument(tuple[str, ...]))
    state: Mapped[ShardState]
    note: Mapped[str] = mapped_column(SafeText, default="")
    # The error was the machine's, so fail-fast does not stop the other stages for it.
    infrastructure: Mapped[bool] = mapped_column(default=False)
    # It did not run because its platform was paused, which counts as an override.
    pause_id: Mapped[int | None] = mapped_column(ForeignKey("pauses.id"))
    # The merge base's entries for it, if the change edits its stage's list or waivers.
    base_entries: Mapped[tuple[BaseEntry, ...] | None] = mapped_column(
        JsonDocument(tuple[BaseEntry, ...]), deferred=True
    )

    entries: Mapped[list["ShardEntry"]] = relationship(order_by="ShardEntry.id", lazy="selectin")

    @property
    def is_build(self) -> bool:
        return self.phase == 0


class ShardEntry(Base):
    """One entry of a shard, with its result or the job that will produce it. A waived entry has neither."""

    __tablename__ = "needs"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    shard_id: Mapped[int] = mapped_column(Id, ForeignKey("shards.id"), index=True)
    entry: Mapped[str]
    fingerprint: Mapped[str]
    # The text of the entry that it is a part of, if the pipeline has all the parts.
    whole: Mapped[str | None]
    action: Mapped[Action]
    why: Mapped[RunReason | None] = mapped_column(JsonDocument(RunReason))
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    result_id: Mapped[int | None] = mapped_column(Id, ForeignKey("results.id"), index=True)
    # The reusable result that this run audits.
    audited_id: Mapped[int | None] = mapped_column(Id, ForeignKey("results.id"), index=True)
    # Unused. Format 0001 set it when a second job ran a failed audit again, and its rows keep the value.
    rechecked: Mapped[bool] = mapped_column(default=False)
    # Its fingerprint on the merge base, and the job that runs its failed tests there.
    base_fingerprint: Mapped[str | None]
    base_job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    # By failed test, what the trial on the merge base showed; None until that is known.
    causes: Mapped[dict[str, Cause] | None] = mapped_column(JsonDocument(dict[str, Cause]))

    job: Mapped["Job | None"] = relationship(foreign_keys=job_id, lazy="selectin")
    base_job: Mapped["Job | None"] = relationship(foreign_keys=base_job_id)
    result: Mapped["Result | None"] = relationship(foreign_keys=result_id, lazy="selectin")
    audited: Mapped["Result | None"] = relationship(foreign_keys=audited_id)


class Job(Base):
    """One unit of work for the executor. It belongs to the change, so that a later pipeline can adopt it."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "change_id", "state"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    # The pipeline that started it.
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"), index=True)
    purpose: Mapped[Purpose] = mapped_column(default="verdict")
    shard: Mapped[str]
    platform: Mapped[str]
    gpus: Mapped[int]
    commit: Mapped[str]
    # Its place in the order of its pipeline's jobs.
    position: Mapped[int]
    high_priority: Mapped[bool]
    spec: Mapped[JobSpec] = mapped_column(JsonDocument(JobSpec), deferred=True)
    # The fingerprint of each entry that it runs.
    fingerprints: Mapped[dict[str, str]] = mapped_column(JsonDocument(dict[str, str]), deferred=True)
    state: Mapped[JobState] = mapped_column(index=True)
    attempt: Mapped[int] = mapped_column(default=1)
    created_at: Mapped[datetime]
    submitted_at: Mapped[datetime | None]
    stop_requested_at: Mapped[datetime | None]
    # Its merge group is gone. It is stopped at this time, unless a rebuilt group has adopted it.
    kept_until: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    error: Mapped[str | None] = mapped_column(SafeText)
    infrastructure: Mapped[bool] = mapped_column(default=False)
    seconds: Mapped[float] = mapped_column(default=0)
    node: Mapped[str | None] = mapped_column(SafeText)
    machine: Mapped[Machine | None] = mapped_column(JsonDocument(Machine), deferred=True)
    artifacts: Mapped[tuple[str, ...]] = mapped_column(
        JsonDocument(tuple[str, ...]), default=(), deferred=True
    )
    debug_command: Mapped[str | None] = mapped_column(SafeText)


class Override(Base):
    """A named person's decision to let a gate pass without evidence."""

    __tablename__ = "overrides"
    __table_args__ = (Index(None, "owed_on_id", "paid_by_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"), index=True)
    kind: Mapped[OverrideKind]
    who: Mapped[str]
    reason: Mapped[str] = mapped_column(SafeText)
    commit: Mapped[str]
    unproven: Mapped[list[StageEntry]] = mapped_column(JsonDocument(list[StageEntry]))
    created_at: Mapped[datetime]
    # The branch that it was merged into, and the post-merge pipeline there that runs the unproven entries.
    owed_on_id: Mapped[int | None] = mapped_column(ForeignKey("changes.id"))
    paid_by_id: Mapped[int | None] = mapped_column(ForeignKey("pipelines.id"), index=True)

    pipeline: Mapped[Pipeline] = relationship(foreign_keys=pipeline_id)
