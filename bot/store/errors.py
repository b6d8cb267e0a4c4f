"""The store's errors, which can be imported without SQLAlchemy."""

from collections.abc import Callable


class StoreUnavailable(Exception):
    """The database cannot be used now, through no fault of the work in hand. A commit may have been made."""


class WouldWait(Exception):
    """The caller cannot wait, and would have had to. It must repeat the write in a way that can."""


class Unanswered(Exception):
    """A write is on its way. Somebody must call `finish`, which waits for its keys or raises `WouldWait`."""

    def __init__(self, finish: Callable[[], list[str]]) -> None:
        super().__init__()
        self.finish = finish
