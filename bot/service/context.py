"""What every part of the service works with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from sqlalchemy import ColumnElement

from bot.forges.base import Forge
from bot.replies.style import ReplyStyle
from bot.settings import Settings
from bot.store.database import Database
from bot.store.models import Change
from pipelines.executors.base import Executor


def real_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class StoreContext:
    """Enough to change what is stored and to queue messages about it."""

    settings: Settings
    database: Database
    now: Callable[[], datetime] = real_time
    # A terminal works on this one change, for a user who owns the machine. The service has None.
    terminal_change: int | None = None

    @property
    def terminal(self) -> bool:
        return self.terminal_change is not None

    @cached_property
    def style(self) -> ReplyStyle:
        settings = self.settings
        return ReplyStyle(
            terminal=self.terminal, job_name=settings.job_name, pipeline_name=settings.pipeline_name
        )


@dataclass(frozen=True, kw_only=True)
class ServiceContext(StoreContext):
    """The desk, and the world outside it."""

    forge: Forge
    executor: Executor

    @property
    def ours(self) -> ColumnElement[bool]:
        """The changes to work on. A service and terminals may share one database."""
        if self.terminal:
            return Change.id == self.terminal_change
        return Change.repository.in_(self.settings.repositories)


class Refusal(Exception):
    """A command will not be obeyed. The message is the reply."""


class NotYet(Exception):
    """An event has to wait a moment, through nobody's fault."""
