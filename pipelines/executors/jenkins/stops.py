"""Stops builds and queue items, ever harder, without flooding Jenkins."""

import logging
import time
from collections.abc import Collection

from pipelines.executors.jenkins.client import Client, JenkinsError
from pipelines.executors.jenkins.pace import Pace

log = logging.getLogger(__name__)

# A build that is only starting can miss the first. The last two cut its clean-up short.
_WAYS = ("stop", "stop", "term", "kill")
_REQUESTS_PER_ROUND = 50
_FORGET_SECONDS = 3600


class Stops:
    """Its methods are called until the thing has ended, and send a request only when one is due.

    They raise nothing: only the next look at Jenkins says whether a request worked.
    """

    def __init__(self, client: Client, pace: Pace):
        self._client = client
        self._pace = pace
        # By build or item: how many requests were accepted, and when the next is due.
        self._progress: dict[tuple[str, int], tuple[int, float]] = {}
        self._round_ends = 0.0
        self._requests_left = 0

    def stop_build(self, number: int) -> None:
        accepted, _ = self._progress.get(("build", number), (0, 0))
        way = _WAYS[min(accepted, len(_WAYS) - 1)]
        self._send(("build", number), f"{self._client.job}{number}/{way}", {}, expect=(200, 302))

    def cancel_item(self, item: int) -> None:
        # If it has already left the queue, Jenkins answers 500, and its build is stopped when that is seen.
        self._send(("item", item), "queue/cancelItem", {"id": str(item)}, expect=(204, 302))

    def _send(
        self, key: tuple[str, int], path: str, query: dict[str, str], *, expect: Collection[int]
    ) -> None:
        now = time.monotonic()
        if now >= self._round_ends:
            self._round_ends, self._requests_left = now + self._pace.look, _REQUESTS_PER_ROUND
            self._progress = {k: v for k, v in self._progress.items() if v[1] > now - _FORGET_SECONDS}
        accepted, due = self._progress.get(key, (0, now))
        if now < due or not self._requests_left:
            return
        self._requests_left -= 1
        try:
            self._client.post(path, query, expect=expect)
        except JenkinsError as error:
            log.warning("%s %s was not stopped: %s", *key, error)
            self._progress[key] = (accepted, time.monotonic() + 2 * self._pace.look)
            if error.late:
                self._requests_left = 0
        else:
            self._progress[key] = (accepted + 1, time.monotonic() + self._pace.stop)
        if not self._requests_left:
            # However slow the requests were, the rest of the service gets its turn.
            self._round_ends = time.monotonic() + self._pace.look
