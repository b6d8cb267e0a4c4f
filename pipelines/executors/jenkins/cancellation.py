"""Stops builds, escalating from `stop` to `kill`, and cancels queue items. Requests are rate-limited."""

import logging
import time

from pipelines.executors.jenkins.http_client import JenkinsClient, JenkinsError
from pipelines.executors.jenkins.timings import Timings

log = logging.getLogger(__name__)

# A build that is just starting can miss the first `stop`. `term` and `kill` skip its clean-up.
_ACTIONS = ("stop", "stop", "term", "kill")
_REQUESTS_PER_ROUND = 50
_FORGET_SECONDS = 3600


class Canceller:
    """Call a method repeatedly until the build or item has ended. It sends a request only when one is due.

    Nothing is raised, since only the next poll can show whether a request worked.
    """

    def __init__(self, client: JenkinsClient, timings: Timings):
        self._client = client
        self._timings = timings
        # By build or item: how many requests were accepted, and when the next is due.
        self._progress: dict[str, tuple[int, float]] = {}
        self._round_ends = 0.0
        self._requests_left = 0

    def stop_build(self, number: int) -> None:
        accepted, _ = self._progress.get(f"build {number}", (0, 0))
        action = _ACTIONS[min(accepted, len(_ACTIONS) - 1)]
        self._send(f"build {number}", f"{self._client.job}{number}/{action}", {}, success=200)

    def cancel_item(self, item: int) -> None:
        # If the item has left the queue, Jenkins answers 500. Its build is stopped once it is listed.
        self._send(f"item {item}", "queue/cancelItem", {"id": str(item)}, success=204)

    def _send(self, key: str, path: str, query: dict[str, str], *, success: int) -> None:
        now = time.monotonic()
        if now >= self._round_ends:
            self._round_ends, self._requests_left = now + self._timings.poll_interval, _REQUESTS_PER_ROUND
            self._progress = {k: v for k, v in self._progress.items() if v[1] > now - _FORGET_SECONDS}
        accepted, due = self._progress.get(key, (0, now))
        if now < due or not self._requests_left:
            return
        self._requests_left -= 1
        try:
            self._client.post(path, query, expect=(success, 302))
        except JenkinsError as error:
            log.warning("%s was not stopped: %s", key, error)
            self._progress[key] = (accepted, time.monotonic() + 2 * self._timings.poll_interval)
            if error.timed_out:
                self._requests_left = 0
        else:
            self._progress[key] = (accepted + 1, time.monotonic() + self._timings.stop)
        if not self._requests_left:
            # Pause after a full round, so that slow requests do not starve the rest of the service.
            self._round_ends = time.monotonic() + self._timings.poll_interval
