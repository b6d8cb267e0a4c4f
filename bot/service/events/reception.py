"""Webhooks that arrive together share one commit, and so one wait for the disk."""

import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from bot.forges.base import Event
from bot.service import logs, metrics
from bot.service.events.inbox import Intake
from bot.store.errors import StoreUnavailable, Unanswered

log = logging.getLogger(__name__)

_LARGEST_BATCH = 200
_ARRIVALS_TIMED = (10, 30)
# Logging a webhook and waking the lanes cost as much as storing it, so in a rush many share that too.
_ANNOUNCE_SECONDS = 0.02
# A slower database must not hold up the server's thread, and beside it a hand-over costs nothing.
_QUICK_COMMIT_SECONDS = 0.005


class _Arrival(NamedTuple):
    key: str
    event: Event
    kept: Future[bool]
    # Waits for a commit that is already on its way.
    finish: Callable[[], list[str]] | None = None


class Reception:
    """The thread that stores webhooks. Use it as a context manager."""

    def __init__(self, intake: Intake, *, stored: Callable[[], None]) -> None:
        self._intake, self._stored = intake, stored
        # None only wakes the thread.
        self._arrivals: queue.SimpleQueue[_Arrival | None] = queue.SimpleQueue()
        self._times: deque[float] = deque([-math.inf] * max(_ARRIVALS_TIMED), maxlen=max(_ARRIVALS_TIMED))
        self._unannounced: deque[str] = deque()
        self._announce_at = self._commit_seconds = 0.0
        self._closing = False
        self.thread = threading.Thread(target=self._work, name="reception")

    def __enter__(self) -> "Reception":
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._arrivals.put(None)
        self.thread.join()

    def busier_than(self, per_second: float) -> bool:
        """A few arrivals show a burst before the lanes can start on it; many carry it over a stall."""
        now = time.monotonic()
        return any(now - self._times[-count] < count / per_second for count in _ARRIVALS_TIMED)

    def accept(self, event: Event, delivery: str, alone: bool = False) -> Future[bool]:
        """The answer comes once the event is on disk, and says whether it was new and ours.

        An event that came `alone` has no commit to share, and waking the thread would cost as much as storing
        it. So the caller stores it, if that means waiting for nothing but a quick commit.
        """
        kept: Future[bool] = Future()
        # An event is stored even if its sender has hung up.
        kept.set_running_or_notify_cancel()
        event = self._intake.under_served_name(event)
        if (key := self._intake.key(event, delivery)) is None:
            kept.set_result(False)
            return kept
        self._times.append(time.monotonic())
        arrival = _Arrival(key, event, kept)
        if not (alone and self._commit_seconds < _QUICK_COMMIT_SECONDS and self._store_at_once(arrival)):
            self._arrivals.put(arrival)
        return kept

    def _store_at_once(self, arrival: _Arrival) -> bool:
        try:
            answers = self._keep([arrival], wait=False)
        except Unanswered as late:
            self._commit_seconds = math.inf
            self._arrivals.put(arrival._replace(finish=late.finish))
            return True
        except Exception:
            # The thread can wait, and reports an error that lasts.
            return False
        self._answer([arrival], answers)
        if len(self._unannounced) == 1:
            self._arrivals.put(None)
        return True

    def _work(self) -> None:
        while not (self._closing and self._arrivals.empty()):
            batch: list[_Arrival | None] = []
            patience = max(0, self._announce_at - time.monotonic()) if self._unannounced else None
            with suppress(queue.Empty):
                batch.append(self._arrivals.get(timeout=patience))
            while len(batch) < _LARGEST_BATCH and not self._arrivals.empty():
                batch.append(self._arrivals.get())
            if arrivals := [
                arrival for arrival in batch if arrival is not None and not self._finished(arrival)
            ]:
                self._store(arrivals)
            if time.monotonic() >= self._announce_at:
                self._announce()
        self._announce()

    def _finished(self, arrival: _Arrival) -> bool:
        if arrival.finish is None:
            return False
        try:
            stored = arrival.finish()
        except Exception:
            return False
        self._answer([arrival], [arrival.key in stored])
        return True

    def _keep(self, batch: Sequence[_Arrival], *, wait: bool) -> list[bool]:
        began = time.monotonic()
        answers = self._intake.keep([(arrival.key, arrival.event) for arrival in batch], wait=wait)
        self._commit_seconds = time.monotonic() - began
        return answers

    def _store(self, batch: Sequence[_Arrival]) -> None:
        try:
            answers = self._keep(batch, wait=True)
        except Exception as error:
            for arrival in batch:
                if len(batch) == 1 or isinstance(error, StoreUnavailable):
                    arrival.kept.set_exception(error)
                else:
                    # One that cannot be stored must not take the others with it.
                    self._store([arrival])
        else:
            self._answer(batch, answers)

    def _answer(self, batch: Sequence[_Arrival], answers: Sequence[bool]) -> None:
        for arrival, new in zip(batch, answers, strict=True):
            if new:
                self._unannounced.append(arrival.key)
            arrival.kept.set_result(new)

    def _announce(self) -> None:
        if not (keys := [self._unannounced.popleft() for _ in range(len(self._unannounced))]):
            return
        self._announce_at = time.monotonic() + _ANNOUNCE_SECONDS
        metrics.EVENTS.labels("stored").inc(len(keys))
        with logs.about(" ".join(keys)):
            log.info("stored")
        self._stored()
