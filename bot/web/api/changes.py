"""A pull request or a branch, with its gate."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.service.progress.gates import gate_of
from bot.store.change_name import ChangeName, change_name
from bot.store.models import Change, Pipeline
from bot.web.common.context import NotFound, WebContext
from pipelines.planning.verdict import GateState


@dataclass(frozen=True, kw_only=True)
class ChangeDetail:
    """A change, the gate of its head, and the totals of its pipelines."""

    change: ChangeName
    open: bool
    head: str | None
    base_branch: str | None
    gate: GateState | None
    gate_description: str
    pipelines: int
    gpu_seconds_spent: float
    gpu_seconds_saved: float


def change_detail(session: Session, context: WebContext, change: int) -> ChangeDetail:
    row = session.get(Change, change)
    if row is None:
        raise NotFound
    gate = gate_of(context.as_seen_by(row), session, row, row.head) if row.head else None
    totals = select(func.count(), func.sum(Pipeline.gpu_seconds_spent), func.sum(Pipeline.gpu_seconds_saved))
    pipelines, spent, saved = session.execute(totals.where(Pipeline.change_id == change)).one()
    return ChangeDetail(
        change=change_name(row),
        open=row.open,
        head=row.head,
        base_branch=row.base_branch,
        gate=gate.state if gate else None,
        gate_description=gate.description if gate else "",
        pipelines=pipelines,
        gpu_seconds_spent=spent or 0,
        gpu_seconds_saved=saved or 0,
    )
