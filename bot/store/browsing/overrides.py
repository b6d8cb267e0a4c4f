"""Overrides, and what became of the entries that they left unproven."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from bot.store.browsing.paging import NUMBER_KEY, Page, Window
from bot.store.browsing.pipelines import ChangeName, change_name
from bot.store.models import Need, Override, Pipeline, Result, Shard
from bot.views import Listed
from pipelines.planning.gate import PipelineState
from pipelines.worker.protocol import EntryOutcome

Debt = Literal["none", "not_merged", "owed", "running", "ran"]


@dataclass(frozen=True, kw_only=True)
class OverrideSummary:
    """An override. Its `debt` falls due at the merge, and pipeline `paid_by` runs the unproven entries."""

    id: int
    pipeline: int
    change: ChangeName
    kind: str
    who: str
    reason: str
    commit: str
    created_at: datetime
    unproven: int
    debt: Debt
    paid_by: int | None
    paid_by_state: PipelineState | None


@dataclass(frozen=True, kw_only=True)
class Unproven:
    """An entry that an override left unproven, and its outcome after the merge, if it has one."""

    stage: str
    entry: str
    outcome: EntryOutcome | None


@dataclass(frozen=True, kw_only=True)
class OverrideDetail:
    """An override, with its unproven entries counted by their outcomes after the merge."""

    override: OverrideSummary
    outcomes: dict[EntryOutcome, int]
    unproven: Page[Unproven]


def list_overrides(
    session: Session, window: Window, *, pipeline: int | None = None, owed: bool = False
) -> Page[OverrideSummary]:
    """List overrides, newest first; with `owed`, the merged ones that no pipeline has taken up."""
    query = select(Override).options(selectinload(Override.pipeline).selectinload(Pipeline.change))
    if pipeline is not None:
        query = query.where(Override.pipeline_id == pipeline)
    if owed:
        query = query.where(Override.owed_on_id.is_not(None), Override.paid_by_id.is_(None))
    if key := window.key(NUMBER_KEY):
        query = query.where(Override.id < key[0])
    overrides = session.scalars(query.order_by(Override.id.desc()).limit(window.rows)).all()
    return window.page(_summarize(session, overrides), key=lambda row: (row.id,), item=lambda row: row)


def override_detail(session: Session, window: Window, override_id: int) -> OverrideDetail | None:
    override = session.get(Override, override_id)
    if override is None:
        return None
    query = (
        select(Shard.stage, Need.entry, Result.outcome)
        .select_from(Shard)
        .join(Need)
        .join(Result, Need.result_id == Result.id)
        .where(Shard.pipeline_id == override.paid_by_id)
    )
    outcomes = {(stage, entry): outcome for stage, entry, outcome in session.execute(query)}

    def unproven(pair: tuple[int, Listed]) -> Unproven:
        return Unproven(stage=pair[1].stage, entry=pair[1].entry, outcome=outcomes.get(pair[1]))

    # The list never changes, so a position in it is a key.
    (start,) = window.key(NUMBER_KEY) or (0,)
    numbered = list(enumerate(override.unproven[start : start + window.rows], start + 1))
    return OverrideDetail(
        override=_summarize(session, [override])[0],
        outcomes=dict(Counter(outcomes[listed] for listed in override.unproven if listed in outcomes)),
        unproven=window.page(numbered, key=lambda pair: pair[:1], item=unproven),
    )


def _summarize(session: Session, overrides: Sequence[Override]) -> list[OverrideSummary]:
    payers = select(Pipeline.id, Pipeline.state).where(Pipeline.id.in_({o.paid_by_id for o in overrides}))
    states = {row.id: row.state for row in session.execute(payers)}
    return [
        OverrideSummary(
            id=override.id,
            pipeline=override.pipeline_id,
            change=change_name(override.pipeline.change),
            kind=override.kind,
            who=override.who,
            reason=override.reason,
            commit=override.commit,
            created_at=override.created_at,
            unproven=len(override.unproven),
            debt=_debt(override, states.get(override.paid_by_id)),
            paid_by=override.paid_by_id,
            paid_by_state=states.get(override.paid_by_id),
        )
        for override in overrides
    ]


def _debt(override: Override, payer: PipelineState | None) -> Debt:
    if not override.unproven:
        return "none"
    if payer is not None:
        return "running" if payer == "running" else "ran"
    return "not_merged" if override.owed_on_id is None else "owed"
