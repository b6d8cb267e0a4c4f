"""The settings, database, forge and executor that are passed to every part of the service."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import cast

from bot.forges.base import Forge, HostedForge
from bot.replies.opening_lines import ReplyStyle
from bot.settings import Settings
from bot.store.changes import ChangeFilter, in_repositories, only_change
from bot.store.database import Database
from pipelines.executors.base import Executor
from pipelines.worker.protocol.spec_and_report import JobSpec


def real_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class StoreContext:
    """Settings, database and clock: enough to change what is stored and to queue messages about it."""

    settings: Settings
    database: Database
    now: Callable[[], datetime] = real_time
    # In a terminal, the one change to work on; its user owns the machine. None in the service.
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
    """Settings, database and clock, plus the forge and the executor."""

    forge: Forge
    executor: Executor
    # Starts to fetch a job's submodules and LFS files into the mirror, and returns whether that has ended.
    prefetched: Callable[[JobSpec], bool] = lambda _: True

    @property
    def host(self) -> HostedForge:
        """The forge, for polling it or posting to it. A terminal does neither."""
        assert not self.terminal
        return cast(HostedForge, self.forge)

    @property
    def own_changes(self) -> ChangeFilter:
        """The changes to work on. A service and terminals may share one database."""
        if self.terminal_change is not None:
            return only_change(self.terminal_change)
        return in_repositories(self.settings.repositories)


class Refusal(Exception):
    """A command is refused. The message is the reply."""


class NotYet(Exception):
    """An event cannot be handled yet. It is tried again shortly, and this does not count as a failure."""
