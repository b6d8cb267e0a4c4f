"""Tracks what pytest, or each of its xdist workers, is doing, and which of them has run out of time."""

import math
import time
from dataclasses import dataclass

from ..protocol.pytest_messages import Collecting, Running
from .batch_state import BatchState


@dataclass
class Activity:
    """A test that is running, or a file that is being imported."""

    event: Running | Collecting
    since: float
    # Its output starts here in the log, or later.
    position: int
    # When pytest-timeout will end it.
    timer_ends: float = math.inf

    @property
    def name(self) -> str:
        return self.event.test if isinstance(self.event, Running) else self.event.path or ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class Activities:
    """An entry's clock runs while any of its tests does, so parallel tests use up its TIMEOUT only once."""

    def __init__(self, state: BatchState, idle_limit: float):
        self._state = state
        self._idle_limit = idle_limit
        self._counted_until = time.monotonic()
        # By worker, oldest first.
        self.current: dict[int, Activity] = {}

    def begin(self, worker: int, event: Running | Collecting, position: int) -> None:
        self.end(worker)
        self.current[worker] = Activity(event, time.monotonic(), position)

    def end(self, worker: int) -> Activity | None:
        self._count_time()
        return self.current.pop(worker, None)

    def overdue(self) -> int | None:
        """Return a worker that is out of time. Of an entry's running tests, the oldest is taken as hung."""
        self._count_time()
        for worker, activity in self.current.items():
            if isinstance(activity.event, Running):
                if self._state.seconds_left(activity.event.index) < 0:
                    return worker
            elif activity.seconds > self.limit(activity):
                return worker
        return None

    def limit(self, activity: Activity) -> float:
        if isinstance(activity.event, Running):
            return self._state.entries[activity.event.index].timeout_seconds
        return self._state.import_limit(activity.name) or self._idle_limit

    def _count_time(self) -> None:
        now = time.monotonic()
        events = (activity.event for activity in self.current.values())
        for index in {event.index for event in events if isinstance(event, Running)}:
            self._state.spend(index, now - self._counted_until)
        self._counted_until = now
