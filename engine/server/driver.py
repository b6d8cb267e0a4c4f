"""The one thread that runs the scheduler's steps, and tells the event loop which requests have news."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence

from engine.runtime.generation_loop import GenerationLoop
from engine.runtime.request import Request
from engine.server.errors import ApiError

log = logging.getLogger(__name__)

# The most sequences that may run or wait.
MAX_SEQUENCES = 8192
# Writing a chunk holds the interpreter lock, which the steps need too. So tokens that come faster than this
# share a chunk. A request's first token and its end do not wait.
_FLUSH_SECONDS = 0.04
# After this many failed steps with no token between them, assume that the device is lost.
_FAILURES_WHEN_LOST = 3


class Driver:
    def __init__(self, loop: GenerationLoop) -> None:
        self._loop = loop
        self._has_calls, self._is_stopping, self._failures = threading.Event(), False, 0
        # Only the event loop uses this.
        self._listeners: dict[Request, asyncio.Event] = {}

    @property
    def is_healthy(self) -> bool:
        return self._thread.is_alive() and self._failures < _FAILURES_WHEN_LOST

    @contextlib.contextmanager
    def started(self) -> Iterator[None]:
        """Run steps for the running event loop."""
        self._thread = threading.Thread(target=self._run, args=[asyncio.get_running_loop()], daemon=True)
        self._thread.start()
        try:
            yield
        finally:
            self._is_stopping = True
            self._has_calls.set()
            self._thread.join()

    @contextlib.contextmanager
    def running(self, requests: Sequence[Request], news: asyncio.Event) -> Iterator[None]:
        """Run the requests until the block ends, and set `news` when they have tokens or end."""
        if len(self._listeners) + len(requests) > MAX_SEQUENCES:
            raise ApiError(429, f"the server is at its limit of {MAX_SEQUENCES} sequences; try again later")
        self._listeners.update(dict.fromkeys(requests, news))
        self._loop.add(*requests)
        self._has_calls.set()
        try:
            yield
        finally:
            self.abort(*requests)
            for request in requests:
                del self._listeners[request]

    def abort(self, *requests: Request) -> None:
        self._loop.abort(*requests)
        self._has_calls.set()

    def _run(self, event_loop: asyncio.AbstractEventLoop) -> None:
        unsent: set[Request] = set()
        next_flush = 0.0
        while not self._is_stopping:
            if not self._loop.has_work:
                self._has_calls.wait()
                self._has_calls.clear()
                continue
            changed = self._loop.step()
            self._count_failures(changed)
            unsent.update(changed)
            if time.monotonic() >= next_flush or not self._loop.has_work:
                due, unsent, next_flush = list(unsent), set(), time.monotonic() + _FLUSH_SECONDS
            else:
                due = [r for r in changed if r.finish_reason or len(r.ids) == r.prompt_length + 1]
            if due:
                event_loop.call_soon_threadsafe(self._notify, due)

    def _count_failures(self, changed: list[Request]) -> None:
        # A failed step gives every request the same error, whose cause is what the step raised.
        if changed and (error := changed[0].error) and error.__cause__:
            log.error("a step failed", exc_info=error.__cause__)
            self._failures += 1
        elif changed:
            self._failures = 0

    def _notify(self, requests: list[Request]) -> None:
        for request in requests:
            if news := self._listeners.get(request):
                news.set()
