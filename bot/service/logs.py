"""Log lines that name the event or job that they are about, and hold no secret."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bot.service.secrecy import redacted

_subject: ContextVar[str] = ContextVar("subject", default="-")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put `subject` on every line that this thread logs meanwhile."""
    token = _subject.set(subject)
    try:
        yield
    finally:
        _subject.reset(token)


class Formatter(logging.Formatter):
    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s [%(subject)s] %(name)s: %(message)s")
        self._secrets = tuple(secrets)

    def format(self, record: logging.LogRecord) -> str:
        record.subject = _subject.get()
        # Further lines are indented, so that text from outside cannot pass for a line of ours.
        return redacted(super().format(record), self._secrets).replace("\r", " ").replace("\n", "\n    ")
