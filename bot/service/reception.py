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
from bot.service.inbox import Intake
from bot.store.errors import StoreUnavailable

log = logging.getLogger(__name__)

_LARGEST_BATCH = 200
_ARRIVALS_TIMED = (10, 30)
# Logging a webhook and waking the lanes cost as much as storing it, so in a rush many share that too.
_ANNOUNCE_SECONDS = 0.02


class _Arrival(NamedTuple):
    key: str
    event: Event
    kept: Future[bool]


class Reception:
    """The thread that stores webhooks. Use it as a context manager."""

    def __init__(self, intake: Intake, *, stored: Callable[[], None]) -> None:
        self._intake, self._stored = intake, stored
        self._arrivals: queue.SimpleQueue[_Arrival | None] = queue.SimpleQueue()
        self._times: deque[float] = deque([-math.inf] * max(_ARRIVALS_TIMED), maxlen=max(_ARRIVALS_TIMED))
        self._unannounced: list[str] = []
        self._announce_at = 0.0
        self.thread = threading.Thread(target=self._work, name="reception")

    def __enter__(self) -> "Reception":
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._arrivals.put(None)
        self.thread.join()

    def busier_than(self, per_second: float) -> bool:
        """A few arrivals show a burst before the lanes can start on it; many carry it over a stall."""
        now = time.monotonic()
        return any(now - self._times[-count] < count / per_second for count in _ARRIVALS_TIMED)

    def accept(self, event: Event, delivery: str) -> Future[bool]:
        """Never block. The answer comes once the event is on disk, and says whether it was new and ours."""
        kept: Future[bool] = Future()
        # An event is stored even if its sender has hung up.
        kept.set_running_or_notify_cancel()
        if (key := self._intake.key(event, delivery)) is None:
            kept.set_result(False)
        else:
            self._times.append(time.monotonic())
            self._arrivals.put(_Arrival(key, event, kept))
        return kept

    def _work(self) -> None:
        batch: list[_Arrival | None] = []
        while None not in batch:
            batch = []
            with suppress(queue.Empty):
                batch.append(self._arrivals.get(timeout=_ANNOUNCE_SECONDS if self._unannounced else None))
            while len(batch) < _LARGEST_BATCH and not self._arrivals.empty():
                batch.append(self._arrivals.get())
            self._store([arrival for arrival in batch if arrival is not None])
            if self._unannounced and (None in batch or time.monotonic() >= self._announce_at):
                self._announce()

    def _store(self, batch: Sequence[_Arrival]) -> None:
        try:
            answers = self._intake.keep([(arrival.key, arrival.event) for arrival in batch])
        except Exception as error:
            for arrival in batch:
                if len(batch) == 1 or isinstance(error, StoreUnavailable):
                    arrival.kept.set_exception(error)
                else:
                    # One that cannot be stored must not take the others with it.
                    self._store([arrival])
            return
        for arrival, new in zip(batch, answers, strict=True):
            if new:
                self._unannounced.append(arrival.key)
            arrival.kept.set_result(new)

    def _announce(self) -> None:
        keys, self._unannounced = self._unannounced, []
        self._announce_at = time.monotonic() + _ANNOUNCE_SECONDS
        metrics.EVENTS.labels("stored").inc(len(keys))
        with logs.about(" ".join(keys)):
            log.info("stored")
        self._stored()
