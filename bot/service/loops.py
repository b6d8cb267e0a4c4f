"""The service's threads: process changes, dispatch jobs, poll the forge, and remove old data.

Every replica stores webhooks, but only the one that holds the lease runs these loops.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bot.forges.base import ForgeError, WebhookEvent
from bot.service import logs, metrics, retention
from bot.service.context import ServiceContext
from bot.service.dispatch import dispatcher
from bot.service.events import catch_up
from bot.service.events.intake import store_webhook
from bot.service.events.processor import due_changes, process_change
from bot.store.errors import StoreUnavailable
from bot.store.leases import LEASE_TIME, hold_lease, release_lease, require_lease
from pipelines.executors.base import ExecutorError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
# A loop that is woken early still waits this long, so that one round serves a burst of webhooks.
_MIN_TICK_SECONDS = 0.05
_CHANGE_THREADS = 16
_SWEEP_SECONDS = 60
_PAUSE_AFTER_OUTAGE = 1
_PAUSE_AFTER_BUG = 5
# While no job ends, polling them takes at most this share of the dispatcher's time.
_IDLE_POLL_SHARE = 0.05
_LONGEST_POLL_PAUSE = 5


def step(context: ServiceContext) -> bool:
    """Run one round of dispatching and processing in this thread. Return whether anything happened."""
    moved = [dispatcher.collect(context)]
    moved += [process_change(context, change) for change in due_changes(context)]
    return dispatcher.submit(context) or any(moved)


class Loops:
    """The threads of `stagebot serve`. Use it as a context manager."""

    def __init__(self, context: ServiceContext) -> None:
        self._id = uuid.uuid4().hex
        self._unfenced = context
        # The fence refuses the writes of a replica that was frozen until another took its lease.
        fence = partial(require_lease, holder=self._id)
        self._context = replace(context, database=context.database.fenced(fence))
        # A separate copy, or the dispatcher would wait behind all 16 threads for each transaction.
        self._for_changes = replace(context, database=context.database.fenced(fence))
        self._leads_until = self._collect_at = 0.0
        self._stopping, self._stopped = threading.Event(), threading.Event()
        self._changes_due, self._jobs_due = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(_CHANGE_THREADS, "change")
        self._in_progress: dict[int, Future[None]] = {}
        self._paused_until: dict[int, float] = {}
        self._lease_thread = threading.Thread(target=self._keep_lease, name="lease")
        # The names are also the `loop` labels of `stagebot_loop_errors`.
        self._threads = [
            threading.Thread(target=self._repeat, args=loop, name=loop[0])
            for loop in (
                ("lanes", self._start_due_changes, _TICK_SECONDS, self._changes_due),
                ("dispatcher", self._dispatch, _TICK_SECONDS, self._jobs_due),
                ("poll", self._catch_up, context.settings.poll_seconds, self._stopping),
                ("sweep", partial(retention.sweep, self._context), _SWEEP_SECONDS, self._stopping),
            )
        ]

    def __enter__(self) -> "Loops":
        for thread in (self._lease_thread, *self._threads):
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Finish the current steps. Jobs keep running; another replica or the next start collects them."""
        for signal in (self._stopping, self._changes_due, self._jobs_due):
            signal.set()
        for thread in self._threads:
            thread.join()
        self._pool.shutdown(cancel_futures=True)
        self._stopped.set()
        self._lease_thread.join()
        with suppress(StoreUnavailable):
            release_lease(self._unfenced.database, self._id)

    def accept(self, event: WebhookEvent, delivery: str) -> bool:
        """Store a webhook's event. Return False if it is a duplicate or not for us."""
        if stored := store_webhook(self._unfenced, event, delivery):
            self._changes_due.set()
        return stored

    def healthy(self) -> bool:
        return all(thread.is_alive() for thread in (self._lease_thread, *self._threads))

    def leads(self) -> bool:
        return time.monotonic() < self._leads_until

    def _keep_lease(self) -> None:
        seconds = LEASE_TIME.total_seconds()
        while True:
            asked, led = time.monotonic(), self.leads()
            try:
                self._leads_until = asked + seconds if hold_lease(self._unfenced.database, self._id) else 0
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

    def _start_due_changes(self) -> None:
        self._stopping.wait(_MIN_TICK_SECONDS)
        self._in_progress = {change: work for change, work in self._in_progress.items() if not work.done()}
        for change, until in list(self._paused_until.items()):
            if until <= time.monotonic():
                del self._paused_until[change]
        for change in due_changes(self._context):
            if change not in self._in_progress and change not in self._paused_until:
                self._in_progress[change] = self._pool.submit(self._process, change)

    def _process(self, change: int) -> None:
        with logs.about(f"change:{change}"):
            try:
                if self.leads() and process_change(self._for_changes, change):
                    self._jobs_due.set()
            except Exception as error:
                self._paused_until[change] = time.monotonic() + _report("lane", error)

    def _dispatch(self) -> None:
        self._stopping.wait(_MIN_TICK_SECONDS)
        moved = dispatcher.submit(self._context)
        if (began := time.monotonic()) >= self._collect_at:
            ended = dispatcher.collect(self._context)
            pause = 0 if ended else min((time.monotonic() - began) / _IDLE_POLL_SHARE, _LONGEST_POLL_PAUSE)
            self._collect_at, moved = began + pause, moved or ended
        if moved:
            self._changes_due.set()
            self._jobs_due.set()

    def _catch_up(self) -> None:
        for repository in self._context.settings.repositories:
            try:
                catch_up.poll(self._context, repository)
            except Exception as error:
                with logs.about(repository):
                    _report("poll", error)


def _report(loop: str, error: Exception) -> float:
    """Log a loop's failure, and return how many seconds it should pause."""
    metrics.LOOP_ERRORS.labels(loop).inc()
    outage = isinstance(error, StoreUnavailable | ForgeError | ExecutorError)
    log.log(logging.WARNING if outage else logging.ERROR, "%s: %s", loop, error, exc_info=not outage)
    return _PAUSE_AFTER_OUTAGE if outage else _PAUSE_AFTER_BUG
