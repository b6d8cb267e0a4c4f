"""A branch's waivers, as its last post-merge pipeline saw them."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Change, WaiverGrid, WaiverRecord
from bot.store.waivers import Streak, WaiverView, branch_waivers, waiver_history, waiver_view
from bot.web.api.copying import from_attributes
from bot.web.common.context import NotFound, ThisContext
from bot.web.common.paging import NUMBER_KEY, Page
from bot.web.common.parameters import BigId, OptionalId, OptionalText, Paging, Sm
from pipelines.catalog.mapping.waiver_matrix import CellState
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
    """A waiver. `passes` is the lowest number of probes passed in a row, over its stages and models."""

    id: int
    line: int
    text: str
    entry: str
    marker: Marker
    reason: str
    owner: str | None
    expires: date | None
    first_seen_at: datetime
    passes: int
    failing: bool
    ready: bool
    unprobed: list[str]


@dataclass(frozen=True, kw_only=True)
class WaiverBoard:
    """The waivers of `branch`, which is null until some branch has had a post-merge pipeline."""

    branches: list[ChangeName]
    branch: ChangeName | None = None
    commit: str | None = None
    seen_at: datetime | None = None
    passes_needed: int
    total: int = 0
    ready: int = 0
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
    context: ThisContext,
    paging: Paging,
    change: OptionalId = None,
    model: OptionalText = None,
    sm: Sm = None,
    ready: bool = False,
) -> WaiverBoard:
    """A branch's model-by-SM grid, and a page of its waivers: all, one cell's, or those ready to lift."""
    passes_needed = context.settings.probe_passes
    # Without `change`, the branch that was tested last is shown.
    query = select(Change).join(WaiverGrid).order_by(WaiverGrid.seen_at.desc(), Change.id)
    branches = [change_name(branch) for branch in session.scalars(query)]
    if not branches and change is None:
        return WaiverBoard(branches=[], passes_needed=passes_needed, grid=[], waivers=Page([], None))
    branch = next((branch for branch in branches if change in (None, branch.id)), None)
    if branch is None:
        raise NotFound

    (found,) = branch_waivers(session, needed=passes_needed, change_id=branch.id)
    (after,) = paging.key(NUMBER_KEY) or (0,)
    chosen = [waiver for waiver in found.waivers if waiver.line > after and (waiver.ready or not ready)]
    if model is not None or sm is not None:
        cells = (cell for cell in found.cells if model in (None, cell.model) and sm in (None, cell.sm or 0))
        lines = {line for cell in cells for line in cell.lines}
        chosen = [waiver for waiver in chosen if waiver.line in lines]
    return WaiverBoard(
        branches=sorted(branches, key=lambda branch: (branch.repository, branch.name)),
        branch=branch,
        commit=found.commit,
        seen_at=found.seen_at,
        passes_needed=passes_needed,
        total=len(found.waivers),
        ready=sum(waiver.ready for waiver in found.waivers),
        grid=[
            Coverage(model=cell.model, sm=cell.sm or 0, state=cell.state, waivers=len(cell.lines))
            for cell in found.cells
        ],
        waivers=paging.page(chosen, key=lambda waiver: (waiver.line,), item=_summary),
    )


def waiver_detail(session: Session, context: ThisContext, waiver: BigId) -> WaiverDetail:
    """A waiver in force, and what its probes have found, newest first."""
    view = waiver_view(session, waiver, needed=context.settings.probe_passes)
    if view is None:
        raise NotFound
    branch = session.scalars(select(Change).join(WaiverRecord).where(WaiverRecord.id == waiver)).one()
    return WaiverDetail(
        waiver=_summary(view),
        branch=change_name(branch),
        passes_needed=context.settings.probe_passes,
        standings=[_probes(streak) for streak in view.standings],
        history=[_probes(streak) for streak in waiver_history(session, waiver)],
    )


def _summary(waiver: WaiverView) -> WaiverSummary:
    failing = any(streak.outcome == "failed" for streak in waiver.standings)
    return from_attributes(WaiverSummary, waiver, failing=failing, unprobed=list(waiver.unprobed))


def _probes(streak: Streak) -> Probes:
    return from_attributes(Probes, streak, sm=streak.sm or 0)
