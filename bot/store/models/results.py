"""Results, and what is derived from them for quick look-up."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base, Id
from bot.store.types import IndexedText, JsonDocument, SafeText
from pipelines.worker.protocol.spec_and_report import EntryOutcome, TestOutcome, TestReport

_FLAKED = text("signature IS NOT NULL")


class Result(Base):
    """The outcome of an entry on a platform, for one fingerprint. Its job records the machine."""

    __tablename__ = "results"
    __table_args__ = tuple(
        Index(None, source, key)
        for source in ("change_id", "landed_on_id")
        for key in ("fingerprint", "reuse_key")
    )

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"))
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)
    commit: Mapped[str]
    platform: Mapped[str]
    entry: Mapped[str]
    fingerprint: Mapped[str]
    # The part of the fingerprint by which plans find it. None once they no longer consider it.
    reuse_key: Mapped[str | None]
    # The ids of the records of what it read.
    inputs: Mapped[tuple[str, ...] | None] = mapped_column(JsonDocument(tuple[str, ...]))
    outcome: Mapped[EntryOutcome]
    # False for a run on the merge base, which is never reused as evidence. It is stored under the base
    # branch, so that all pull requests can compare with it.
    vouches: Mapped[bool] = mapped_column(default=True)
    # The id of the branch that it also vouches for, since the head or merge group that produced it landed.
    landed_on_id: Mapped[int | None]
    message: Mapped[str] = mapped_column(SafeText)
    seconds: Mapped[float]
    tests: Mapped[tuple[TestReport, ...]] = mapped_column(JsonDocument(tuple[TestReport, ...]), deferred=True)
    created_at: Mapped[datetime]
    voided_at: Mapped[datetime | None]
    void_reason: Mapped[str | None] = mapped_column(SafeText)


class StoredRecord(Base):
    """An `InputRecord` as compressed JSON. Its id is a digest, so results and repositories share it."""

    __tablename__ = "input_records"

    id: Mapped[str] = mapped_column(primary_key=True)
    parent: Mapped[str] = mapped_column(SafeText)
    content: Mapped[bytes]
    # When a job last reported it.
    used_at: Mapped[datetime] = mapped_column(index=True)


class LatestResult(Base):
    """Points at an entry's newest result, so that planning never searches the history."""

    __tablename__ = "latest_results"

    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), primary_key=True)
    platform: Mapped[str] = mapped_column(primary_key=True)
    entry: Mapped[str] = mapped_column(IndexedText, primary_key=True)
    result_id: Mapped[int] = mapped_column(Id, ForeignKey("results.id"), index=True)


class Duration(Base):
    """How long an entry took when it last passed. Pull requests share these, since a time is no evidence."""

    __tablename__ = "durations"

    repository: Mapped[str] = mapped_column(primary_key=True)
    platform: Mapped[str] = mapped_column(primary_key=True)
    entry: Mapped[str] = mapped_column(IndexedText, primary_key=True)
    seconds: Mapped[float]


class TestRun(Base):
    """One test of a result, so that a test's history can be looked up."""

    __test__ = False
    __tablename__ = "test_runs"
    __table_args__ = (
        Index(None, "repository", "test", "id"),
        Index(None, "repository", "id", sqlite_where=_FLAKED, postgresql_where=_FLAKED),
    )

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    result_id: Mapped[int] = mapped_column(Id, ForeignKey("results.id"), index=True)
    repository: Mapped[str]
    test: Mapped[str] = mapped_column(IndexedText)
    # 0 without a GPU.
    sm: Mapped[int]
    outcome: Mapped[TestOutcome]
    seconds: Mapped[float]
    # For a flaky test, the signature of its failure.
    signature: Mapped[str | None] = mapped_column(SafeText)


class TestName(Base):
    """Each test that has run, once, so that a search need not read every run."""

    __test__ = False
    __tablename__ = "test_names"

    repository: Mapped[str] = mapped_column(primary_key=True)
    test: Mapped[str] = mapped_column(IndexedText, primary_key=True)
    # The id without letter case. The databases themselves do not fold other letters than ASCII's alike.
    folded: Mapped[str] = mapped_column(SafeText)


class Flake(Base):
    """How often a test has passed only on a retry, on one SM."""

    __tablename__ = "flakes"

    repository: Mapped[str] = mapped_column(primary_key=True)
    test: Mapped[str] = mapped_column(IndexedText, primary_key=True)
    sm: Mapped[int] = mapped_column(primary_key=True)
    count: Mapped[int]
    last_at: Mapped[datetime]
    last_pipeline_id: Mapped[int] = mapped_column(ForeignKey("pipelines.id"))


class KnownFailure(Base):
    """A failure on a branch that has been reported. It is forgotten when the test passes there again."""

    __tablename__ = "known_failures"

    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), primary_key=True)
    platform: Mapped[str] = mapped_column(primary_key=True)
    test: Mapped[str] = mapped_column(IndexedText, primary_key=True)
    signature: Mapped[str] = mapped_column(SafeText)
