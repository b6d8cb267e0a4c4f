"""A branch's waivers, as its last post-merge pipeline, or a checkout's last run, saw them."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Change, WaiverGrid, WaiverRecord
from bot.store.models.changes import is_checkout
from bot.store.waivers import Streak, WaiverView, branch_waivers, waiver_history, waiver_view
from bot.web.common.context import NotFound, WebContext
from bot.web.common.paging import NUMBER_KEY, Page, PageRequest
from pipelines.catalog.formats.waiver_file import parse_waiver
from pipelines.catalog.mapping.waiver_matrix import CellState
from pipelines.catalog.model import Source, Waiver
from pipelines.catalog.waivers.applies_to_stage import in_force_on
from pipelines.catalog.waivers.editing import waiver_line
from pipelines.triage.probe_outcomes import ProbeOutcome
from pipelines.worker.protocol.spec_and_report import Marker


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """A cell of the grid: whether a model is tested on an SM, and its waivers there. `sm` is 0 for CPU."""

    model: str
    sm: int
    state: CellState
    waivers: int


@dataclass(frozen=True, kw_only=True)
class WaiverSummary:
    """A waiver. `passes` is the lowest number of probes passed in a row, over its stages and models.

    `subject` is its line up to the marker: its scopes and its entry.
    """

    id: int
    line: int
    text: str
    subject: str
    entry: str
    marker: Marker
    reason: str
    owner: str | None
    expires: date | None
    overdue: bool
    first_seen_at: datetime
    passes: int
    failing: bool
    ready: bool
    unprobed: list[str]


@dataclass(frozen=True, kw_only=True)
class WaiverCounts:
    all: int = 0
    overdue: int = 0
    ready: int = 0


@dataclass(frozen=True, kw_only=True)
class WaiverBoard:
    """The waivers of `branch`, which is null until there has been a post-merge pipeline or a local run.

    `total` and `ready` count all its waivers, and `counts` those on the `sm` and of the `model` asked for.
    """

    branches: list[ChangeName]
    branch: ChangeName | None = None
    commit: str | None = None
    seen_at: datetime | None = None
    passes_needed: int
    total: int = 0
    ready: int = 0
    counts: WaiverCounts
    grid: list[Coverage]
    waivers: Page[WaiverSummary]


@dataclass(frozen=True, kw_only=True)
class Probes:
    """A streak: `count` probes in a row with the same outcome, for one model's tests in one stage."""

    stage: str
    sm: int
    model: str | None
    outcome: ProbeOutcome
    count: int
    message: str
    commit: str
    first_at: datetime
    last_at: datetime


@dataclass(frozen=True, kw_only=True)
class WaiverDetail:
    """A waiver. `standings` has the current streak of each stage and model, `history` the newest 200."""

    waiver: WaiverSummary
    branch: ChangeName
    passes_needed: int
    standings: list[Probes]
    history: list[Probes]


def waiver_board(
    session: Session,
    context: WebContext,
    paging: PageRequest,
    *,
    change: int | None = None,
    model: str | None = None,
    sm: int | None = None,
    ready: bool = False,
    overdue: bool = False,
) -> WaiverBoard:
    passes_needed, today = context.settings.probe_passes, context.clock().date()
    # Without `change`, the branch that was tested last is shown, and a service's comes before a checkout's.
    query = select(Change).join(WaiverGrid).order_by(WaiverGrid.seen_at.desc(), Change.id)
    branches = sorted(map(change_name, session.scalars(query)), key=lambda one: is_checkout(one.repository))
    if not branches and change is None:
        return WaiverBoard(
            branches=[], passes_needed=passes_needed, counts=WaiverCounts(), grid=[], waivers=Page([], None)
        )
    branch = next((branch for branch in branches if change in (None, branch.id)), None)
    if branch is None:
        raise NotFound

    (found,) = branch_waivers(session, needed=passes_needed, change_id=branch.id)
    matching = found.waivers
    if model is not None:
        cells = (cell for cell in found.cells if cell.model == model and sm in (None, cell.sm or 0))
        lines = {line for cell in cells for line in cell.lines}
        matching = tuple(waiver for waiver in matching if waiver.line in lines)
    elif sm is not None:
        matching = tuple(waiver for waiver in matching if _in_force_on(waiver, sm or None))
    (after,) = paging.key(NUMBER_KEY) or (0,)
    chosen = [
        waiver
        for waiver in matching
        if waiver.line > after and (waiver.ready or not ready) and (_is_overdue(waiver, today) or not overdue)
    ]
    return WaiverBoard(
        branches=sorted(branches, key=lambda branch: (branch.repository, branch.name)),
        branch=branch,
        commit=found.commit,
        seen_at=found.seen_at,
        passes_needed=passes_needed,
        total=len(found.waivers),
        ready=sum(waiver.ready for waiver in found.waivers),
        counts=WaiverCounts(
            all=len(matching),
            overdue=sum(_is_overdue(waiver, today) for waiver in matching),
            ready=sum(waiver.ready for waiver in matching),
        ),
        grid=[
            Coverage(model=cell.model, sm=cell.sm or 0, state=cell.state, waivers=len(cell.lines))
            for cell in found.cells
        ],
        waivers=paging.page(chosen, key=lambda one: (one.line,), item=lambda one: _summary(one, today)),
    )


def waiver_detail(session: Session, context: WebContext, waiver: int) -> WaiverDetail:
    view = waiver_view(session, waiver, needed=context.settings.probe_passes)
    if view is None:
        raise NotFound
    branch = session.scalars(select(Change).join(WaiverRecord).where(WaiverRecord.id == waiver)).one()
    return WaiverDetail(
        waiver=_summary(view, context.clock().date()),
        branch=change_name(branch),
        passes_needed=context.settings.probe_passes,
        standings=[_probes(streak) for streak in view.standings],
        history=[_probes(streak) for streak in waiver_history(session, waiver)],
    )


@lru_cache(maxsize=20_000)
def _parsed(line: str) -> Waiver:
    waiver = parse_waiver(line, Source("", 1), [])
    assert waiver is not None
    return waiver


def _in_force_on(waiver: WaiverView, sm: int | None) -> bool:
    # An older release stored no `scope_sms`. Until the next pipeline, its probes tell the stages' SMs.
    return in_force_on(_parsed(waiver.text), sm, waiver.scope_sms or [one.sm for one in waiver.standings])


def _is_overdue(waiver: WaiverView, today: date) -> bool:
    return waiver.expires is not None and waiver.expires < today


def _summary(waiver: WaiverView, today: date) -> WaiverSummary:
    bare = replace(_parsed(waiver.text), reason="", owner=None, expires=None, error=None)
    return WaiverSummary(
        id=waiver.id,
        line=waiver.line,
        text=waiver.text,
        subject=waiver_line(bare).removesuffix(f" {bare.marker}"),
        entry=waiver.entry,
        marker=waiver.marker,
        reason=waiver.reason,
        owner=waiver.owner,
        expires=waiver.expires,
        overdue=_is_overdue(waiver, today),
        first_seen_at=waiver.first_seen_at,
        passes=waiver.passes,
        failing=any(streak.outcome == "failed" for streak in waiver.standings),
        ready=waiver.ready,
        unprobed=list(waiver.unprobed),
    )


def _probes(streak: Streak) -> Probes:
    return Probes(
        stage=streak.stage,
        sm=streak.sm or 0,
        model=streak.model,
        outcome=streak.outcome,
        count=streak.count,
        message=streak.message,
        commit=streak.commit,
        first_at=streak.first_at,
        last_at=streak.last_at,
    )
