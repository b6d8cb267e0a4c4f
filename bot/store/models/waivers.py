"""A branch's waivers over time, and what their probes found."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base, Id
from bot.store.types import JsonDocument, SafeText
from pipelines.catalog.mapping.waiver_matrix import CellState
from pipelines.triage.probe_outcomes import ProbeOutcome
from pipelines.worker.protocol.spec_and_report import Marker


@dataclass(frozen=True, kw_only=True)
class GridCell:
    """How much of a model is tested on an SM (GPU architecture). An `sm` of None means the CPU."""

    model: str
    sm: int | None
    state: CellState
    stages: tuple[str, ...]
    # The lines, in the waiver file, of the waivers that cause this state.
    lines: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class WaiverFacts:
    """A waiver as of the branch's last post-merge pipeline, or a checkout's last run."""

    line: int
    text: str
    entry: str
    marker: Marker
    reason: str
    owner: str | None
    expires: date | None
    model_patterns: tuple[str, ...]
    # The stages in which it applies: those that post-merge pipelines can run, and the others.
    probed: tuple[str, ...]
    unprobed: tuple[str, ...]
    # The SMs of the stages that its GPU or stage name includes, if it has one. None is the CPU.
    scope_sms: tuple[int | None, ...] = ()


class WaiverGrid(Base):
    """Which models a branch tests on which SMs despite its waivers, as of its last post-merge pipeline."""

    __tablename__ = "waiver_grids"

    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), primary_key=True)
    commit: Mapped[str]
    seen_at: Mapped[datetime]
    models: Mapped[dict[str, tuple[str, ...]]] = mapped_column(JsonDocument(dict[str, tuple[str, ...]]))
    cells: Mapped[tuple[GridCell, ...]] = mapped_column(JsonDocument(tuple[GridCell, ...]))


class WaiverRecord(Base):
    """A waiver on a branch, from its addition to its removal. If it is added again, it gets a new row."""

    __tablename__ = "waivers"
    __table_args__ = (Index(None, "change_id", "removed_at"),)

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"))
    key: Mapped[str]
    facts: Mapped[WaiverFacts] = mapped_column(JsonDocument(WaiverFacts))
    first_seen_at: Mapped[datetime]
    removed_at: Mapped[datetime | None]


class ProbeStreak(Base):
    """Consecutive probes with the same outcome, of one model's tests under a waiver in a stage.

    One row for each probe would add as many rows as there are waivers with every push.
    """

    __tablename__ = "probe_streaks"
    __table_args__ = (Index(None, "waiver_id", "current"),)

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    waiver_id: Mapped[int] = mapped_column(Id, ForeignKey("waivers.id"))
    stage: Mapped[str]
    sm: Mapped[int | None]
    # None for the tests of no model.
    model: Mapped[str | None]
    outcome: Mapped[ProbeOutcome]
    count: Mapped[int]
    # The message and the commit are the last probe's.
    message: Mapped[str] = mapped_column(SafeText)
    commit: Mapped[str]
    first_at: Mapped[datetime]
    last_at: Mapped[datetime]
    current: Mapped[bool] = mapped_column(default=True)
