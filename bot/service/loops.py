"""Keeps the lanes, the dispatcher and the poll going in the replica that holds the lease."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from bot.forges.base import ForgeError
from bot.service import logs, metrics, retention
from bot.service.context import ServiceContext
from bot.service.dispatch import dispatcher
from bot.service.events import catch_up
from bot.service.events.inbox import Intake
from bot.service.events.processor import busy_lanes, choose_in_a_rush, step_lane
from bot.service.events.reception import Reception
from bot.store.errors import StoreUnavailable
from bot.store.leases import LEASE_TIME, hold_lease, release_lease, require_lease
from pipelines.executors.base import ExecutorError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
# Looking for work after every single webhook would cost more than storing it.
_LEAST_TICK_SECONDS = 0.02
_RUSH_PER_SECOND = 50
_LONGEST_YIELD_SECONDS = 2
_LANE_THREADS = 16
_SWEEP_SECONDS = 60
_PAUSE_AFTER_OUTAGE = 1
_PAUSE_AFTER_BUG = 5
# Looking at thousands of jobs in which nothing moves gets this share of the dispatcher's time at most.
_IDLE_POLL_SHARE = 0.05
_LONGEST_POLL_PAUSE = 5


def step(context: ServiceContext) -> bool:
    """Go once round all the loops in this thread, and say whether anything moved."""
    moved = [dispatcher.collect(context)]
    moved += [step_lane(context, change) for change in busy_lanes(context)]
    return dispatcher.submit(context) or any(moved)


class Loops:
    """The threads of `stagebot serve`. Use it as a context manager."""

    def __init__(self, context: ServiceContext) -> None:
        self._id = uuid.uuid4().hex
        self._database = context.database
        # A replica that was frozen past its lease finds its next transaction refused.
        fence = partial(require_lease, holder=self._id)
        self._context = replace(context, database=context.database.fenced(fence))
        # In one queue with the busy lanes, the dispatcher would get one transaction in seventeen.
        self._for_lanes = replace(context, database=context.database.fenced(fence))
        self._leads_until = self._collect_at = 0.0
        self._stopping, self._stopped = threading.Event(), threading.Event()
        self._lanes_due, self._jobs_due = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(_LANE_THREADS, "lane")
        self._lanes: dict[int, Future[None]] = {}
        # By whether a lane has only hints, so that a command does not stand behind those.
        self._single_file = {True: threading.Lock(), False: threading.Lock()}
        self._resting: dict[int, float] = {}
        self._reception = Reception(Intake(context), stored=self._lanes_due.set)
        self.accept = self._reception.accept
        self._lease_thread = threading.Thread(target=self._keep_lease, name="lease")
        self._threads = [
            threading.Thread(target=self._repeat, args=loop, name=loop[0])
            for loop in (
                ("lanes", self._start_lanes, _TICK_SECONDS, self._lanes_due),
                ("dispatcher", self._dispatch, _TICK_SECONDS, self._jobs_due),
                ("poll", self._catch_up, context.settings.poll_seconds, self._stopping),
                ("sweep", partial(retention.sweep, self._context), _SWEEP_SECONDS, self._stopping),
            )
        ]

    def __enter__(self) -> "Loops":
        self._reception.__enter__()
        for thread in (self._lease_thread, *self._threads):
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Finish the steps under way. Jobs go on, and another replica or the next start picks them up."""
        for signal in (self._stopping, self._lanes_due, self._jobs_due):
            signal.set()
        self._reception.__exit__()
        for thread in self._threads:
            thread.join()
        self._pool.shutdown(cancel_futures=True)
        self._stopped.set()
        self._lease_thread.join()
        with suppress(StoreUnavailable):
            release_lease(self._database, self._id)

    def healthy(self) -> bool:
        return all(
            thread.is_alive() for thread in (self._lease_thread, self._reception.thread, *self._threads)
        )

    def leads(self) -> bool:
        return time.monotonic() < self._leads_until

    def _keep_lease(self) -> None:
        seconds = LEASE_TIME.total_seconds()
        while True:
            asked, led = time.monotonic(), self.leads()
            try:
                self._leads_until = asked + seconds if hold_lease(self._database, self._id) else 0
            except Exception as error:
                _report("lease", error)
            if led != self.leads():
                log.info("this replica %s the loops", "no longer runs" if led else "now runs")
            if self._stopped.wait(seconds / 6 if self.leads() else seconds / 20):
                return

    def _repeat(self, name: str, work: Callable[[], None], seconds: float, wake: threading.Event) -> None:
        while not self._stopping.is_set():
            if not self.leads():
                self._stopping.wait(_TICK_SECONDS)
                continue
            try:
                work()
            except Exception as error:
                self._stopping.wait(_report(name, error))
            if wake.wait(seconds) and wake is not self._stopping:
                wake.clear()

    @contextmanager
    def _yielding_to_webhooks(self, *, only_hints: bool) -> Iterator[None]:
        """Leave them the interpreter: the forge gives up on a webhook, but a stored event can wait."""
        single_file = self._single_file[only_hints]
        with ExitStack() as held:
            if self._in_a_rush() and single_file.acquire(timeout=_LONGEST_YIELD_SECONDS):
                held.callback(single_file.release)
            yield

    def _in_a_rush(self) -> bool:
        return self._reception.busier_than(_RUSH_PER_SECOND)

    def _start_lanes(self) -> None:
        self._stopping.wait(_TICK_SECONDS if self._in_a_rush() else _LEAST_TICK_SECONDS)
        self._lanes = {change: future for change, future in self._lanes.items() if not future.done()}
        for change, until in list(self._resting.items()):
            if until <= time.monotonic():
                del self._resting[change]
        due = [c for c in busy_lanes(self._context) if c not in self._lanes and c not in self._resting]
        hints: list[int] = []
        if due and self._in_a_rush():
            due, hints = choose_in_a_rush(self._context, due, under_way=self._lanes)
        for change in (*due, *hints):
            self._lanes[change] = self._pool.submit(self._run_lane, change, only_hints=change in hints)

    def _run_lane(self, change: int, *, only_hints: bool) -> None:
        with self._yielding_to_webhooks(only_hints=only_hints), logs.about(f"change:{change}"):
            try:
                if self.leads() and step_lane(self._for_lanes, change):
                    self._jobs_due.set()
            except Exception as error:
                self._resting[change] = time.monotonic() + _report("lane", error)

    def _dispatch(self) -> None:
        self._stopping.wait(_LEAST_TICK_SECONDS)
        moved = dispatcher.submit(self._context)
        if (began := time.monotonic()) >= self._collect_at:
            ended = dispatcher.collect(self._context)
            pause = 0 if ended else min((time.monotonic() - began) / _IDLE_POLL_SHARE, _LONGEST_POLL_PAUSE)
            self._collect_at, moved = began + pause, moved or ended
        if moved:
            self._lanes_due.set()
            self._jobs_due.set()

    def _catch_up(self) -> None:
        for repository in self._context.settings.repositories:
            try:
                catch_up.poll(self._context, repository)
            except Exception as error:
                with logs.about(repository):
                    _report("poll", error)


def _report(loop: str, error: Exception) -> float:
    """Log a loop's failure, and give the seconds for which it should rest."""
    metrics.LOOP_ERRORS.labels(loop).inc()
    outage = isinstance(error, StoreUnavailable | ForgeError | ExecutorError)
    log.log(logging.WARNING if outage else logging.ERROR, "%s: %s", loop, error, exc_info=not outage)
    return _PAUSE_AFTER_OUTAGE if outage else _PAUSE_AFTER_BUG
