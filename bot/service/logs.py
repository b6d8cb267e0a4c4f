"""Logging: each line names its event or job and has its secrets masked, and an outage is logged once."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from bot.redaction import redactor_for
from bot.settings import home_problem
from bot.store.errors import StoreUnavailable

_SERVICE_LAYOUT = "%(asctime)s %(levelname)s [%(subject)s] %(name)s: %(message)s"
_REMINDER_SECONDS = 600

_subject: ContextVar[str] = ContextVar("subject", default="-")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put `subject` on every line that this thread logs inside the block."""
    token = _subject.set(subject)
    try:
        yield
    finally:
        _subject.reset(token)


class Formatter(logging.Formatter):
    def __init__(self, secrets: Collection[str], layout: str = _SERVICE_LAYOUT) -> None:
        super().__init__(layout)
        self._redactor = redactor_for(secrets)

    def format(self, record: logging.LogRecord) -> str:
        record.subject = _subject.get()
        # Further lines are indented, so that outside text cannot forge a log line.
        return self._redactor.text(super().format(record)).replace("\r", " ").replace("\n", "\n    ")


class StorageFailures(logging.Filter):
    """When the home or database is gone, every loop fails each second. Log the cause every 10 minutes."""

    def __init__(self, home: Path) -> None:
        super().__init__()
        self._home = home
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        mentioned = [*(record.args or ()), *(record.exc_info or ())]
        errors = [item for item in mentioned if isinstance(item, Exception)]
        if not errors:
            return True
        outage = next((str(error) for error in errors if isinstance(error, StoreUnavailable)), None)
        if (cause := home_problem(self._home) or outage) is None:
            return True
        if time.monotonic() < self._quiet_until.get(cause, 0):
            return False
        self._quiet_until[cause] = time.monotonic() + _REMINDER_SECONDS
        record.msg, record.args, record.exc_info, record.exc_text = cause, None, None, None
        return True


def handler(home: Path, formatter: Formatter) -> logging.Handler:
    """Return a handler that writes to standard error."""
    stream = logging.StreamHandler()
    stream.setFormatter(formatter)
    stream.addFilter(StorageFailures(home))
    return stream
