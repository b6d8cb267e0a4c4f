"""What `/metrics` shows: counts of what this replica has done, and the stored queues."""

from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.service.context import StoreContext
from bot.store.errors import StoreUnavailable
from bot.store.models import ForgeWrite, InboxEvent, Job, JobRetry, Message, Pipeline
from bot.store.models.pipelines import LIVE_STATES
from bot.store.stuck import StuckKind, list_stuck

_DONE = CollectorRegistry()
ProcessCollector(registry=_DONE)

EVENTS = Counter("stagebot_events", "Events, by what became of them.", ["outcome"], registry=_DONE)
MESSAGES = Counter("stagebot_messages", "Tries at comments and statuses.", ["outcome"], registry=_DONE)
JOBS_ENDED = Counter("stagebot_jobs_ended", "Jobs that have ended.", ["platform", "outcome"], registry=_DONE)
LOOP_ERRORS = Counter("stagebot_loop_errors", "Rounds of a loop that failed.", ["loop"], registry=_DONE)
EVENT_SECONDS = Histogram(
    "stagebot_event_seconds",
    "The time from storing an event to having handled it.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600),
    registry=_DONE,
)


def exposition(desk: StoreContext, *, leads: Callable[[], bool]) -> bytes:
    """Give every metric in Prometheus's text format."""
    stored = CollectorRegistry()
    stored.register(_Stored(desk, leads))
    return generate_latest(_DONE) + generate_latest(stored)


class _Stored:
    def __init__(self, desk: StoreContext, leads: Callable[[], bool]) -> None:
        self._desk, self._leads = desk, leads

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge("leader", "1 on the replica that runs the loops.", self._leads())
        try:
            with self._desk.database.read() as session:
                queues = list(_queues(session, self._desk))
        except StoreUnavailable:
            queues = []
        yield _gauge("database_up", "1 while the database answers.", bool(queues))
        yield from queues


def _queues(session: Session, desk: StoreContext) -> Iterator[GaugeMetricFamily]:
    now = desk.now()
    waiting = select(func.count(), func.min(InboxEvent.received_at)).where(InboxEvent.handled_at.is_(None))
    events, oldest = session.execute(waiting).one()
    yield _gauge("inbox_events", "Events that wait to be handled.", events)
    yield _gauge("inbox_oldest_seconds", "The age of the oldest.", (now - (oldest or now)).total_seconds())

    count = select(func.count())
    for name, text, query in (
        ("outbox_messages", "Comments and statuses that wait.", count.where(Message.due_at.is_not(None))),
        ("forge_writes", "Writes that count against the allowance.", count.select_from(ForgeWrite)),
        ("pipelines_running", "Pipelines that have not ended.", count.where(Pipeline.state == "running")),
        ("jobs_in_trouble", "Jobs that cannot be submitted or collected.", count.select_from(JobRetry)),
    ):
        yield _gauge(name, text, session.scalars(query).one())

    stuck = list_stuck(session, desk.settings.repositories)
    counts = GaugeMetricFamily("stagebot_stuck", "What failed at its last try.", labels=["kind"])
    for kind in get_args(StuckKind):
        counts.add_metric([kind], sum(one.kind == kind for one in stuck))
    yield counts
    yield _gauge(
        "stuck_oldest_seconds",
        "The age of the oldest.",
        (now - (stuck[0].since if stuck else now)).total_seconds(),
    )

    jobs = GaugeMetricFamily("stagebot_jobs", "Jobs that have not ended.", labels=["platform", "state"])
    live = select(Job.platform, Job.state, func.count()).where(Job.state.in_(LIVE_STATES))
    for platform, state, number in session.execute(live.group_by(Job.platform, Job.state)):
        jobs.add_metric([platform, state], number)
    yield jobs


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"stagebot_{name}", text, value=value)
