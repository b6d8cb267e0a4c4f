"""Counts the work that is waiting, for `/metrics` and `stagebot admin queue`."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.store.models import ForgeWrite, InboxEvent, Job, JobRetry, Message, Pipeline
from bot.store.models.pipelines import LIVE_STATES


@dataclass(frozen=True, kw_only=True)
class Backlog:
    events: int
    oldest_event_at: datetime | None
    messages: int
    forge_writes: int
    running_pipelines: int
    retried_jobs: int
    # The unfinished jobs, by platform and state.
    jobs: dict[tuple[str, str], int]


def read_backlog(session: Session) -> Backlog:
    count = select(func.count())
    unhandled = count.add_columns(func.min(InboxEvent.received_at)).where(InboxEvent.handled_at.is_(None))
    events, oldest_event_at = session.execute(unhandled).one()
    live = select(Job.platform, Job.state, func.count()).where(Job.state.in_(LIVE_STATES))
    jobs = session.execute(live.group_by(Job.platform, Job.state))
    return Backlog(
        events=events,
        oldest_event_at=oldest_event_at,
        messages=session.scalars(count.where(Message.due_at.is_not(None))).one(),
        forge_writes=session.scalars(count.select_from(ForgeWrite)).one(),
        running_pipelines=session.scalars(count.where(Pipeline.state == "running")).one(),
        retried_jobs=session.scalars(count.select_from(JobRetry)).one(),
        jobs={(platform, state): number for platform, state, number in jobs},
    )
