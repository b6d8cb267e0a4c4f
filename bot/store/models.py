"""The tables. A change here needs a migration, and a test compares the two."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import BigInteger, ForeignKey, Index, Integer, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from bot.forges.base import Event, Status
from bot.store.types import Document, Moment, Prose
from bot.views import CommandName, GateReason, Listed, Notes
from pipelines.planning.gate import PipelineState, ShardState
from pipelines.planning.plan import Action, Why
from pipelines.worker.protocol import EntryOutcome, JobSpec, Machine, TestReport

ChangeKind = Literal["pull_request", "branch"]
# A job is `blocked` until the earlier phases have passed, then `ready` for the executor.
JobState = Literal["blocked", "ready", "submitted", "ended"]

# SQLite numbers rows by itself only for a column of type INTEGER.
_Id = BigInteger().with_variant(Integer, "sqlite")


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {str: Text, datetime: Moment, Literal: Text}


class Change(Base):
    """A pull request or a branch: the thing whose events are handled in order."""

    __tablename__ = "changes"
    __table_args__ = (UniqueConstraint("repository", "kind", "name"), Index(None, "repository", "head"))

    id: Mapped[int] = mapped_column(primary_key=True)
    repository: Mapped[str]
    kind: Mapped[ChangeKind]
    # A pull request's number, or a branch's name.
    name: Mapped[str]
    head: Mapped[str | None]
    base_branch: Mapped[str | None]
    open: Mapped[bool] = mapped_column(default=True)
    # One of its jobs has moved since the reconciler last looked.
    dirty: Mapped[bool] = mapped_column(default=False, index=True)
    # A branch was pushed to while its pipeline ran.
    pushed_meanwhile: Mapped[bool] = mapped_column(default=False)
    layout: Mapped[dict[str, dict[str, int]]] = mapped_column(
        Document(dict[str, dict[str, int]]), default=dict, deferred=True
    )


class Sighting(Base):
    """Proof that a commit was a pull request's head by some time."""

    __tablename__ = "sightings"

    id: Mapped[int] = mapped_column(_Id, primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    commit: Mapped[str]
    # By the forge's clock.
    at: Mapped[datetime]
    # The newest event in the inbox when it was learned. The clock has only seconds; this breaks its ties.
    after_event: Mapped[int] = mapped_column(_Id)


class InboxEvent(Base):
    __tablename__ = "inbox"
    __table_args__ = (Index(None, "handled_at", "change_id"),)

    id: Mapped[int] = mapped_column(_Id, primary_key=True)
    # The same for every copy of one event.
    key: Mapped[str] = mapped_column(unique=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    event: Mapped[Event] = mapped_column(Document(Event))
    received_at: Mapped[datetime]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime]
    handled_at: Mapped[datetime | None]


class Pipeline(Base):
    """One command's run. `kill` and the overrides get a number too, and have no shards."""

    __tablename__ = "pipelines"
    __table_args__ = (Index(None, "change_id", "commit"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    command: Mapped[CommandName]
    commit: Mapped[str]
    base_branch: Mapped[str]
    requested_by: Mapped[str]
    invocation_url: Mapped[str | None]
    state: Mapped[PipelineState] = mapped_column(index=True)
    # A full run or an override. The newest of these on a commit decides its gate.
    decides: Mapped[bool] = mapped_column(default=False)
    # What keeps the gate pending although nothing failed.
    hold: Mapped[GateReason | None]
    # The outcome in a few words, for the commit status.
    summary: Mapped[str] = mapped_column(Prose, default="")
    fail_fast: Mapped[bool] = mapped_column(default=True)
    may_override: Mapped[bool] = mapped_column(default=False)
    # The stages and shards that it chose.
    chosen: Mapped[list[str]] = mapped_column(Document(list[str]), default=list, deferred=True)
    # For a partial run, the fingerprints that a plain one still lacks; None if reuse could not finish that.
    lacking: Mapped[list[str] | None] = mapped_column(Document(list[str]), deferred=True)
    notes: Mapped[Notes] = mapped_column(Document(Notes), default=Notes)
    # For `reuse-pipeline`, the pipeline that vouches.
    source_id: Mapped[int | None] = mapped_column(ForeignKey("pipelines.id"))
    created_at: Mapped[datetime]
    ended_at: Mapped[datetime | None]

    change: Mapped[Change] = relationship()
    shards: Mapped[list["Shard"]] = relationship(order_by="Shard.id")


class Shard(Base):
    __tablename__ = "shards"

    id: Mapped[int] = mapped_column(_Id, primary_key=True)
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"), index=True)
    name: Mapped[str]
    stage: Mapped[str]
    platform: Mapped[str]
    phase: Mapped[int]
    gpus: Mapped[int]
    builds: Mapped[tuple[str, ...]] = mapped_column(Document(tuple[str, ...]))
    state: Mapped[ShardState]
    note: Mapped[str] = mapped_column(Prose, default="")
    # Its error is the machine's, which says nothing about the other stages.
    infrastructure: Mapped[bool] = mapped_column(default=False)

    needs: Mapped[list["Need"]] = relationship(order_by="Need.id", lazy="selectin")


class Need(Base):
    """An entry that a shard must have an answer for: a result, the job that will bring one, or a waiver."""

    __tablename__ = "needs"

    id: Mapped[int] = mapped_column(_Id, primary_key=True)
    shard_id: Mapped[int] = mapped_column(_Id, ForeignKey("shards.id"), index=True)
    entry: Mapped[str]
    fingerprint: Mapped[str]
    action: Mapped[Action]
    why: Mapped[Why | None] = mapped_column(Document(Why))
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    result_id: Mapped[int | None] = mapped_column(_Id, ForeignKey("results.id"), index=True)
    # The reusable result that this run audits, and whether a failure has been tried a second time.
    audited_id: Mapped[int | None] = mapped_column(_Id, ForeignKey("results.id"), index=True)
    rechecked: Mapped[bool] = mapped_column(default=False)

    job: Mapped["Job | None"] = relationship(lazy="selectin")
    result: Mapped["Result | None"] = relationship(foreign_keys=result_id, lazy="selectin")
    audited: Mapped["Result | None"] = relationship(foreign_keys=audited_id)


class Job(Base):
    """Belongs to its change, so that a later pipeline can adopt it."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "change_id", "state"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    # The pipeline that started it.
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"), index=True)
    shard: Mapped[str]
    platform: Mapped[str]
    commit: Mapped[str]
    # Among the jobs of its pipeline.
    position: Mapped[int]
    high_priority: Mapped[bool]
    spec: Mapped[JobSpec] = mapped_column(Document(JobSpec), deferred=True)
    # By entry.
    fingerprints: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), deferred=True)
    state: Mapped[JobState] = mapped_column(index=True)
    attempt: Mapped[int] = mapped_column(default=1)
    created_at: Mapped[datetime]
    submitted_at: Mapped[datetime | None]
    stop_requested_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    error: Mapped[str | None] = mapped_column(Prose)
    infrastructure: Mapped[bool] = mapped_column(default=False)
    seconds: Mapped[float] = mapped_column(default=0)
    node: Mapped[str | None] = mapped_column(Prose)
    machine: Mapped[Machine | None] = mapped_column(Document(Machine), deferred=True)
    artifacts: Mapped[tuple[str, ...]] = mapped_column(Document(tuple[str, ...]), default=(), deferred=True)
    debug_command: Mapped[str | None] = mapped_column(Prose)


class Result(Base):
    """An entry, on a platform, with a fingerprint, had an outcome. Its job records the machine."""

    __tablename__ = "results"
    __table_args__ = (Index(None, "change_id", "fingerprint"),)

    id: Mapped[int] = mapped_column(_Id, primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"))
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)
    commit: Mapped[str]
    platform: Mapped[str]
    entry: Mapped[str]
    fingerprint: Mapped[str]
    outcome: Mapped[EntryOutcome]
    message: Mapped[str] = mapped_column(Prose)
    seconds: Mapped[float]
    tests: Mapped[tuple[TestReport, ...]] = mapped_column(Document(tuple[TestReport, ...]), deferred=True)
    created_at: Mapped[datetime]
    voided_at: Mapped[datetime | None]
    void_reason: Mapped[str | None] = mapped_column(Prose)


class LatestResult(Base):
    """Points at an entry's newest result, so that planning never searches the history."""

    __tablename__ = "latest_results"

    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), primary_key=True)
    platform: Mapped[str] = mapped_column(primary_key=True)
    entry: Mapped[str] = mapped_column(primary_key=True)
    result_id: Mapped[int] = mapped_column(_Id, ForeignKey("results.id"), index=True)


class Duration(Base):
    """How long an entry took when it last passed. Any pull request may tell: a time proves nothing."""

    __tablename__ = "durations"

    repository: Mapped[str] = mapped_column(primary_key=True)
    platform: Mapped[str] = mapped_column(primary_key=True)
    entry: Mapped[str] = mapped_column(primary_key=True)
    seconds: Mapped[float]


class Override(Base):
    """A named person's word in place of evidence."""

    __tablename__ = "overrides"

    id: Mapped[int] = mapped_column(primary_key=True)
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"), index=True)
    kind: Mapped[Literal["skip", "reuse-pipeline", "coverage"]]
    who: Mapped[str]
    reason: Mapped[str] = mapped_column(Prose)
    commit: Mapped[str]
    unproven: Mapped[list[Listed]] = mapped_column(Document(list[Listed]))
    created_at: Mapped[datetime]
    # Its debt: the branch that it was merged into, and the pipeline there that runs what went unproven.
    owed_on_id: Mapped[int | None] = mapped_column(ForeignKey("changes.id"), index=True)
    paid_by_id: Mapped[int | None] = mapped_column(ForeignKey("pipelines.id"), index=True)

    pipeline: Mapped[Pipeline] = relationship(foreign_keys=pipeline_id)


class Message(Base):
    """A comment or a commit status as it should stand. It is sent again whenever it changes."""

    __tablename__ = "outbox"

    id: Mapped[int] = mapped_column(_Id, primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    # The commit of a status, or of a comment on a branch.
    commit: Mapped[str | None]
    body: Mapped[str | None] = mapped_column(Prose)
    status: Mapped[Status | None] = mapped_column(Document(Status))
    # Ends the comment, so that it can be found when the answer to its posting was lost.
    marker: Mapped[str]
    remote_id: Mapped[str | None]
    version: Mapped[int] = mapped_column(default=1)
    attempts: Mapped[int] = mapped_column(default=0)
    # None once this version has been sent.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    sent_at: Mapped[datetime | None]


class Cursor(Base):
    """How far a repository's comments have been polled."""

    __tablename__ = "cursors"

    repository: Mapped[str] = mapped_column(primary_key=True)
    # Nothing from before the first start is ever obeyed.
    first_start: Mapped[datetime]
    polled_at: Mapped[datetime]


class Lease(Base):
    """Says which replica runs the loops."""

    __tablename__ = "leases"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[datetime]
