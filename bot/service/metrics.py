"""The `/metrics` page: counters of what this replica has done, and gauges of the work that is waiting."""

from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from bot.service.context import StoreContext
from bot.store.backlog import read_backlog
from bot.store.database import Session
from bot.store.errors import StoreUnavailable
from bot.store.stuck import StuckKind, list_stuck

_COUNTERS = CollectorRegistry()
ProcessCollector(registry=_COUNTERS)

EVENTS = Counter("stagebot_events", "Events, by what became of them.", ["outcome"], registry=_COUNTERS)
MESSAGES = Counter("stagebot_messages", "Tries at comments and statuses.", ["outcome"], registry=_COUNTERS)
JOBS_ENDED = Counter(
    "stagebot_jobs_ended", "Jobs that have ended.", ["platform", "outcome"], registry=_COUNTERS
)
LOOP_ERRORS = Counter("stagebot_loop_errors", "Rounds of a loop that failed.", ["loop"], registry=_COUNTERS)
EVENT_SECONDS = Histogram(
    "stagebot_event_seconds",
    "The time from storing an event to having handled it.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600),
    registry=_COUNTERS,
)


def exposition(context: StoreContext, *, leads: Callable[[], bool]) -> bytes:
    """Return every metric in Prometheus's text format."""
    stored = CollectorRegistry()
    stored.register(_Gauges(context, leads))
    return generate_latest(_COUNTERS) + generate_latest(stored)


class _Gauges:
    def __init__(self, context: StoreContext, leads: Callable[[], bool]) -> None:
        self._context, self._leads = context, leads

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge("leader", "1 on the replica that runs the loops.", self._leads())
        try:
            with self._context.database.read() as session:
                backlog = list(_backlog_gauges(session, self._context))
        except StoreUnavailable:
            backlog = []
        yield _gauge("database_up", "1 while the database answers.", bool(backlog))
        yield from backlog


def _backlog_gauges(session: Session, context: StoreContext) -> Iterator[GaugeMetricFamily]:
    now = context.now()
    backlog = read_backlog(session)
    oldest = backlog.oldest_event_at or now
    yield _gauge("inbox_events", "Events that wait to be handled.", backlog.events)
    yield _gauge("inbox_oldest_seconds", "The age of the oldest.", (now - oldest).total_seconds())

    yield _gauge("outbox_messages", "Comments and statuses that wait.", backlog.messages)
    yield _gauge("forge_writes", "Writes that count against the rate limit.", backlog.forge_writes)
    yield _gauge("pipelines_running", "Pipelines that have not ended.", backlog.running_pipelines)
    yield _gauge("jobs_in_trouble", "Jobs that cannot be submitted or collected.", backlog.retried_jobs)

    stuck = list_stuck(session, context.settings.repositories)
    counts = GaugeMetricFamily("stagebot_stuck", "What failed at its last try.", labels=["kind"])
    for kind in get_args(StuckKind):
        counts.add_metric([kind], sum(item.kind == kind for item in stuck))
    yield counts
    oldest = stuck[0].since if stuck else now
    yield _gauge("stuck_oldest_seconds", "The age of the oldest.", (now - oldest).total_seconds())

    jobs = GaugeMetricFamily("stagebot_jobs", "Jobs that have not ended.", labels=["platform", "state"])
    for (platform, state), number in backlog.jobs.items():
        jobs.add_metric([platform, state], number)
    yield jobs


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"stagebot_{name}", text, value=value)
