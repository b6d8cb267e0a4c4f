"""Overrides, and what became of the entries that they left unproven."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Text, select, type_coerce
from sqlalchemy.orm import Session, defer, selectinload

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Override, Pipeline, Result, Shard, ShardEntry
from bot.web.common.context import NotFound
from bot.web.common.paging import NUMBER_KEY, Page, PageRequest
from pipelines.planning.verdict import PipelineState
from pipelines.worker.protocol.spec_and_report import EntryOutcome

Debt = Literal["none", "not_merged", "owed", "running", "ran"]

# An override may leave 10,000 entries unproven. `json.loads` reads them 10 times as fast as the typed column.
_OVERRIDES = select(Override, type_coerce(Override.unproven, Text).label("unproven_json")).options(
    defer(Override.unproven),
    selectinload(Override.pipeline).defer(Pipeline.notes).joinedload(Pipeline.change),
)


@dataclass(frozen=True, kw_only=True)
class OverrideSummary:
    """An override. Pipeline `paid_by` runs its unproven entries after the merge; `debt` tracks that."""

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


def list_overrides(session: Session, paging: PageRequest, *, owed: bool = False) -> Page[OverrideSummary]:
    conditions = (Override.owed_on_id.is_not(None), Override.paid_by_id.is_(None)) if owed else ()
    return overrides_where(session, paging, *conditions)


def overrides_where(
    session: Session, paging: PageRequest, *which: ColumnElement[bool]
) -> Page[OverrideSummary]:
    query = _OVERRIDES.where(*which)
    if key := paging.key(NUMBER_KEY):
        query = query.where(Override.id < key[0])
    rows = session.execute(query.order_by(Override.id.desc()).limit(paging.rows))
    summaries = _summarize(session, {override: len(json.loads(text)) for override, text in rows})
    return paging.page(summaries, key=lambda row: (row.id,), item=lambda row: row)


def override_detail(session: Session, paging: PageRequest, override: int) -> OverrideDetail:
    row = session.execute(_OVERRIDES.where(Override.id == override)).one_or_none()
    if row is None:
        raise NotFound
    found, unproven = row[0], [(stage, entry) for stage, entry in json.loads(row[1])]
    query = (
        select(Shard.stage, ShardEntry.entry, Result.outcome)
        .select_from(Shard)
        .join(ShardEntry)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == found.paid_by_id)
    )
    outcomes = {(stage, entry): outcome for stage, entry, outcome in session.execute(query).all()}

    def item(key: tuple[str, str]) -> Unproven:
        return Unproven(stage=key[0], entry=key[1], outcome=outcomes.get(key))

    return OverrideDetail(
        override=_summarize(session, {found: len(unproven)})[0],
        outcomes=dict(Counter(outcomes[key] for key in unproven if key in outcomes)),
        unproven=paging.page_by_position(unproven, item=item),
    )


def _summarize(session: Session, overrides: Mapping[Override, int]) -> list[OverrideSummary]:
    """`overrides` maps each override to the number of its unproven entries."""
    follow_ups = select(Pipeline.id, Pipeline.state).where(Pipeline.id.in_({o.paid_by_id for o in overrides}))
    states = {row.id: row.state for row in session.execute(follow_ups)}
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
            unproven=unproven,
            debt=_debt(override, states.get(override.paid_by_id)) if unproven else "none",
            paid_by=override.paid_by_id,
            paid_by_state=states.get(override.paid_by_id),
        )
        for override, unproven in overrides.items()
    ]


def _debt(override: Override, follow_up: PipelineState | None) -> Debt:
    if follow_up is not None:
        return "running" if follow_up == "running" else "ran"
    return "not_merged" if override.owed_on_id is None else "owed"
