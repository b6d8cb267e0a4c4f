"""A pull request or a branch, with its gate."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Change, Pipeline
from bot.views import Gate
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


def change_detail(
    session: Session, change_id: int, *, gate_of: Callable[[Session, Change, str], Gate]
) -> ChangeDetail | None:
    change = session.get(Change, change_id)
    if change is None:
        return None
    gate = gate_of(session, change, change.head) if change.head else None
    totals = select(func.count(), func.sum(Pipeline.gpu_seconds_spent), func.sum(Pipeline.gpu_seconds_saved))
    pipelines, spent, saved = session.execute(totals.where(Pipeline.change_id == change.id)).one()
    return ChangeDetail(
        change=change_name(change),
        open=change.open,
        head=change.head,
        base_branch=change.base_branch,
        gate=gate.state if gate else None,
        gate_description=gate.description if gate else "",
        pipelines=pipelines,
        gpu_seconds_spent=spent or 0,
        gpu_seconds_saved=saved or 0,
    )
