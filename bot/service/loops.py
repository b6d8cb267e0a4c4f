"""Keeps the lanes, the dispatcher and the poll going in the replica that holds the lease."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from bot.forges.base import Event, ForgeError
from bot.service import dispatcher, inbox
from bot.service.context import Context
from bot.service.lanes import busy_lanes, step_lane
from bot.store.leases import LEASE_TIME, hold_lease, release_lease

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_LANE_THREADS = 16
_SWEEP_SECONDS = 60
_PAUSE_AFTER_ERROR = 5


def step(context: Context) -> bool:
    """Go once round all the loops in this thread, and say whether anything moved."""
    moved = [dispatcher.collect(context)]
    moved += [step_lane(context, change) for change in busy_lanes(context)]
    return dispatcher.submit(context) or any(moved)


class Loops:
    """The threads of `stagebot serve`. Use it as a context manager."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._id = uuid.uuid4().hex
        self._leads_until = 0.0
        self._stopping = threading.Event()
        self._lanes_due = threading.Event()
        self._jobs_due = threading.Event()
        self._pool = ThreadPoolExecutor(_LANE_THREADS, "lane")
        self._lanes: dict[int, Future[None]] = {}
        lease_seconds = LEASE_TIME.total_seconds()
        self._threads = [
            threading.Thread(target=self._repeat, args=loop, name=loop[0].__name__)
            for loop in (
                (self._hold_lease, lease_seconds / 4, self._stopping),
                (self._start_lanes, _TICK_SECONDS, self._lanes_due),
                (self._dispatch, _TICK_SECONDS, self._jobs_due),
                (self._catch_up, context.settings.poll_seconds, self._stopping),
                (self._sweep, _SWEEP_SECONDS, self._stopping),
            )
        ]

    def __enter__(self) -> "Loops":
        self._hold_lease()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Finish the steps under way. Jobs go on, and the next start picks them up."""
        for signal in (self._stopping, self._lanes_due, self._jobs_due):
            signal.set()
        for thread in self._threads:
            thread.join()
        self._pool.shutdown(cancel_futures=True)
        with self._context.database.write() as session:
            release_lease(session, self._id)

    def accept(self, event: Event, delivery: str) -> bool:
        kept = inbox.accept(self._context, event, delivery)
        if kept:
            self._lanes_due.set()
        return kept

    def healthy(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    @property
    def _leads(self) -> bool:
        return time.monotonic() < self._leads_until

    def _repeat(self, work: Callable[[], None], seconds: float, wake: threading.Event) -> None:
        while not self._stopping.is_set():
            if work != self._hold_lease and not self._leads:
                self._stopping.wait(_TICK_SECONDS)
                continue
            try:
                work()
            except Exception:
                log.exception("%s failed", work.__name__)
                self._stopping.wait(_PAUSE_AFTER_ERROR)
            if wake.wait(seconds) and wake is not self._stopping:
                wake.clear()

    def _hold_lease(self) -> None:
        asked = time.monotonic()
        with self._context.database.write() as session:
            held = hold_lease(session, self._id, now=self._context.now())
        self._leads_until = asked + LEASE_TIME.total_seconds() if held else 0

    def _start_lanes(self) -> None:
        self._lanes = {change: future for change, future in self._lanes.items() if not future.done()}
        for change in busy_lanes(self._context):
            if change not in self._lanes:
                self._lanes[change] = self._pool.submit(self._run_lane, change)

    def _run_lane(self, change: int) -> None:
        try:
            if self._leads and step_lane(self._context, change):
                self._jobs_due.set()
        except Exception:
            log.exception("the lane of change %s failed", change)
            self._stopping.wait(_PAUSE_AFTER_ERROR)

    def _dispatch(self) -> None:
        ended = dispatcher.collect(self._context)
        if dispatcher.submit(self._context) or ended:
            self._lanes_due.set()

    def _catch_up(self) -> None:
        for repository in self._context.settings.repositories:
            try:
                inbox.catch_up(self._context, repository)
            except ForgeError as error:
                log.warning("the comments of %s could not be polled: %s", repository, error)

    def _sweep(self) -> None:
        self._context.executor.sweep()
