"""Caches GET responses for conditional requests. A 304 does not count against the rate limit."""

import threading
from collections import OrderedDict

from bot.forges.github.rest_client import ApiResponse

# A page of 100 pull requests has about 2 MB.
_MAX_CHARACTERS = 16_000_000


class EtagCache:
    """Thread-safe. When full, it drops the least recently stored responses first."""

    def __init__(self) -> None:
        self._responses: OrderedDict[str, ApiResponse] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def get(self, url: str) -> ApiResponse | None:
        with self._lock:
            return self._responses.get(url)

    def put(self, url: str, response: ApiResponse) -> None:
        with self._lock:
            if old := self._responses.pop(url, None):
                self._characters -= _size(old)
            self._responses[url] = response
            self._characters += _size(response)
            while self._characters > _MAX_CHARACTERS:
                self._characters -= _size(self._responses.popitem(last=False)[1])


def _size(response: ApiResponse) -> int:
    return len(response.text) + sum(len(name) + len(value) for name, value in response.headers.items())
