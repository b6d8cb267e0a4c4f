"""Overrides, and what became of the entries that they left unproven."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Text, select, type_coerce
from sqlalchemy.orm import Session, defer, selectinload

from bot.store.models import Override, Pipeline, Result, Shard, ShardEntry
from bot.web.api.paging import NUMBER_KEY, Page, Window
from bot.web.api.pipelines import ChangeName, change_name
from pipelines.planning.verdict import PipelineState
from pipelines.worker.protocol.model import EntryOutcome

Debt = Literal["none", "not_merged", "owed", "running", "ran"]

# An override may leave ten thousand entries unproven. As plain JSON they cost a tenth of the typed column.
_OVERRIDES = select(Override, type_coerce(Override.unproven, Text).label("listed")).options(
    defer(Override.unproven),
    selectinload(Override.pipeline).defer(Pipeline.notes).joinedload(Pipeline.change),
)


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
    query = _OVERRIDES
    if pipeline is not None:
        query = query.where(Override.pipeline_id == pipeline)
    if owed:
        query = query.where(Override.owed_on_id.is_not(None), Override.paid_by_id.is_(None))
    if key := window.key(NUMBER_KEY):
        query = query.where(Override.id < key[0])
    rows = session.execute(query.order_by(Override.id.desc()).limit(window.rows))
    summaries = _summarize(session, {override: len(json.loads(listed)) for override, listed in rows})
    return window.page(summaries, key=lambda row: (row.id,), item=lambda row: row)


def override_detail(session: Session, window: Window, override_id: int) -> OverrideDetail | None:
    row = session.execute(_OVERRIDES.where(Override.id == override_id)).one_or_none()
    if row is None:
        return None
    override, listed = row[0], [(stage, entry) for stage, entry in json.loads(row[1])]
    query = (
        select(Shard.stage, ShardEntry.entry, Result.outcome)
        .select_from(Shard)
        .join(ShardEntry)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == override.paid_by_id)
    )
    outcomes = {
        (stage, entry): outcome for stage, entry, outcome in session.connection().execute(query).all()
    }

    def unproven(pair: tuple[int, tuple[str, str]]) -> Unproven:
        return Unproven(stage=pair[1][0], entry=pair[1][1], outcome=outcomes.get(pair[1]))

    # The list never changes, so a position in it is a key.
    (start,) = window.key(NUMBER_KEY) or (0,)
    numbered = list(enumerate(listed[start : start + window.rows], start + 1))
    return OverrideDetail(
        override=_summarize(session, {override: len(listed)})[0],
        outcomes=dict(Counter(outcomes[key] for key in listed if key in outcomes)),
        unproven=window.page(numbered, key=lambda pair: pair[:1], item=unproven),
    )


def _summarize(session: Session, overrides: Mapping[Override, int]) -> list[OverrideSummary]:
    """Each override comes with the number of its unproven entries."""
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
            unproven=unproven,
            debt=_debt(override, states.get(override.paid_by_id)) if unproven else "none",
            paid_by=override.paid_by_id,
            paid_by_state=states.get(override.paid_by_id),
        )
        for override, unproven in overrides.items()
    ]


def _debt(override: Override, payer: PipelineState | None) -> Debt:
    if payer is not None:
        return "running" if payer == "running" else "ran"
    return "not_merged" if override.owed_on_id is None else "owed"
