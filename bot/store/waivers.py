"""Stores each branch's waivers and their probes' outcomes, and works out which are ready to lift."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import ColumnElement, delete, or_, select
from sqlalchemy.orm import Session

from bot.store.models import Change, Job, ProbeStreak, WaiverGrid, WaiverRecord
from bot.store.models.waivers import GridCell, WaiverFacts
from pipelines.catalog.model import Waiver
from pipelines.triage.probe_outcomes import ProbeOutcome, ProbeResult

# A probe's job is named after its stage, with this suffix.
PROBE_SUFFIX = "-Probe"


@dataclass(frozen=True)
class Streak:
    """`count` consecutive probes of one model's tests in a stage had this outcome."""

    stage: str
    sm: int | None
    model: str | None
    outcome: ProbeOutcome
    count: int
    message: str
    commit: str
    first_at: datetime
    last_at: datetime


@dataclass(frozen=True, kw_only=True)
class WaiverView(WaiverFacts):
    id: int
    key: str
    first_seen_at: datetime
    # The fewest consecutive passes among the stages and models to which the waiver applies.
    passes: int
    ready: bool
    standings: tuple[Streak, ...]


@dataclass(frozen=True, kw_only=True)
class BranchWaivers:
    repository: str
    branch: str
    commit: str
    seen_at: datetime
    cells: tuple[GridCell, ...]
    waivers: tuple[WaiverView, ...]


_STREAK_COLUMNS = [getattr(ProbeStreak, field.name) for field in fields(Streak)]


def waiver_key(waiver: Waiver) -> str:
    """Identify a waiver by what it covers, so that editing its reason, owner or date keeps its history."""
    subject = [waiver.entry, (waiver.scope or "").lower(), waiver.sms, (waiver.model or "").lower()]
    return hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:32]


def current_waivers(session: Session, change_id: int) -> Sequence[WaiverRecord]:
    return session.scalars(select(WaiverRecord).filter_by(change_id=change_id, removed_at=None)).all()


def store_waivers(session: Session, grid: WaiverGrid, waivers: Mapping[str, WaiverFacts]) -> None:
    """Replace the current waivers of the grid's branch. `waivers` is keyed by `waiver_key`."""
    session.merge(grid)
    stored = {record.key: record for record in current_waivers(session, grid.change_id)}
    for key, facts in waivers.items():
        if record := stored.pop(key, None):
            record.facts = facts
        else:
            session.add(
                WaiverRecord(change_id=grid.change_id, key=key, facts=facts, first_seen_at=grid.seen_at)
            )
    for record in stored.values():
        record.removed_at = grid.seen_at


def store_outcomes(
    session: Session,
    job: Job,
    found: Mapping[int, Mapping[str | None, ProbeResult]],
    *,
    stage: str,
    now: datetime,
) -> None:
    """Extend or end the stage's streaks. `found` has a probe's outcomes by waiver id and model."""
    query = select(ProbeStreak).filter_by(stage=stage, current=True).join(WaiverRecord)
    earlier = session.scalars(query.filter_by(change_id=job.change_id, removed_at=None))
    streaks = {(s.waiver_id, s.model): s for s in earlier if s.waiver_id in found}
    for waiver_id, models in found.items():
        for model, (outcome, message) in models.items():
            streak = streaks.get((waiver_id, model))
            if streak and (streak.outcome, streak.sm) == (outcome, job.spec.sm):
                del streaks[waiver_id, model]
            else:
                streak = ProbeStreak(
                    waiver_id=waiver_id,
                    stage=stage,
                    sm=job.spec.sm,
                    model=model,
                    outcome=outcome,
                    count=0,
                    first_at=now,
                )
                session.add(streak)
            streak.count += 1
            streak.message, streak.commit, streak.last_at = message, job.commit, now
    for streak in streaks.values():
        streak.current = False


def forget_before(session: Session, change_id: int, cutoff: datetime) -> None:
    """Delete the streaks that ended, and the waivers that were removed, before `cutoff`."""
    of_branch = select(WaiverRecord.id).filter_by(change_id=change_id)
    gone = of_branch.where(WaiverRecord.removed_at < cutoff)
    ended = ProbeStreak.waiver_id.in_(of_branch) & ~ProbeStreak.current & (ProbeStreak.last_at < cutoff)
    session.execute(delete(ProbeStreak).where(or_(ended, ProbeStreak.waiver_id.in_(gone))))
    session.execute(delete(WaiverRecord).where(WaiverRecord.id.in_(gone)))


def forget_branch(session: Session, change_id: int) -> None:
    of_branch = select(WaiverRecord.id).filter_by(change_id=change_id)
    session.execute(delete(ProbeStreak).where(ProbeStreak.waiver_id.in_(of_branch)))
    session.execute(delete(WaiverRecord).filter_by(change_id=change_id))
    session.execute(delete(WaiverGrid).filter_by(change_id=change_id))


def branch_waivers(session: Session, *, needed: int, change_id: int | None = None) -> list[BranchWaivers]:
    """Return the waivers, in file order, of one branch or of all that have had a post-merge pipeline.

    `needed` is the number of consecutive passes after which a waiver is ready to lift.
    """
    query = select(WaiverGrid, Change).join(Change).order_by(Change.repository, Change.name)
    return [
        BranchWaivers(
            repository=change.repository,
            branch=change.name,
            commit=grid.commit,
            seen_at=grid.seen_at,
            cells=grid.cells,
            waivers=_views(session, WaiverRecord.change_id == change.id, needed),
        )
        for grid, change in session.execute(query.where(Change.id == change_id) if change_id else query)
    ]


def waiver_history(session: Session, waiver_id: int, *, limit: int = 200) -> list[Streak]:
    """Return a waiver's streaks, newest first."""
    query = select(*_STREAK_COLUMNS).filter_by(waiver_id=waiver_id).order_by(ProbeStreak.id.desc())
    return [Streak(*row) for row in session.execute(query.limit(limit))]


def waiver_view(session: Session, waiver_id: int, *, needed: int) -> WaiverView | None:
    """Return one waiver, or None if it has been removed."""
    return next(iter(_views(session, WaiverRecord.id == waiver_id, needed)), None)


def _views(session: Session, which: ColumnElement[bool], needed: int) -> tuple[WaiverView, ...]:
    current = (which, WaiverRecord.removed_at.is_(None))
    query = select(ProbeStreak.waiver_id, *_STREAK_COLUMNS).filter_by(current=True).join(WaiverRecord)
    query = query.where(*current).order_by(ProbeStreak.stage, ProbeStreak.id)
    streaks = defaultdict(list)
    for waiver_id, *values in session.execute(query):
        streaks[waiver_id].append(Streak(*values))
    records = session.scalars(select(WaiverRecord).where(*current))
    views = (_view(record, streaks[record.id], needed) for record in records)
    return tuple(sorted(views, key=lambda view: view.line))


def _view(record: WaiverRecord, streaks: Sequence[Streak], needed: int) -> WaiverView:
    facts = record.facts
    standings = tuple(s for s in streaks if s.stage in facts.probed or s.stage in facts.unprobed)
    # A stage that can no longer be probed still counts, so its last failure keeps the waiver in place.
    counts = [s.count if s.outcome == "passed" else 0 for s in standings if s.outcome != "absent"]
    all_probed = {s.stage for s in standings}.issuperset(facts.probed)
    passes = min(counts, default=0) if all_probed else 0
    return WaiverView(
        **vars(facts),
        id=record.id,
        key=record.key,
        first_seen_at=record.first_seen_at,
        passes=passes,
        ready=0 < needed <= passes,
        standings=standings,
    )
