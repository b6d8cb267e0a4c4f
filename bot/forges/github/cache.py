"""The latest answers to GET requests, for asking again with their ETags. A 304 costs no rate limit."""

import threading
from collections import OrderedDict

from bot.forges.github.api import ApiResponse

# A page of 100 pull requests has about 2 MB.
_MAX_CHARACTERS = 16_000_000


class AnswerCache:
    """Drops the least recently stored answers first. Safe to share between threads."""

    def __init__(self) -> None:
        self._answers: OrderedDict[str, ApiResponse] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def get(self, url: str) -> ApiResponse | None:
        with self._lock:
            return self._answers.get(url)

    def put(self, url: str, answer: ApiResponse) -> None:
        with self._lock:
            if old := self._answers.pop(url, None):
                self._characters -= _size(old)
            self._answers[url] = answer
            self._characters += _size(answer)
            while self._characters > _MAX_CHARACTERS:
                self._characters -= _size(self._answers.popitem(last=False)[1])


def _size(answer: ApiResponse) -> int:
    return len(answer.text) + sum(len(name) + len(value) for name, value in answer.headers.items())
