"""The settings, database, executor and clock that every route gets."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Concatenate, ParamSpec, TypeVar

from fastapi import Depends, HTTPException, Request
from sqlalchemy.orm import Session

from bot.redaction import displayable_copy, redactor_for
from bot.service.context import StoreContext
from bot.settings import Settings
from bot.store.database import Database
from bot.store.models import Change
from bot.store.models.changes import is_checkout
from bot.web.common.job_logs import JobLogs
from bot.web.common.wrong_token_limit import WrongTokenLimit
from pipelines.executors.base import Executor
from pipelines.worker.redaction import Redactor

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")


class NotFound(HTTPException):
    def __init__(self) -> None:
        super().__init__(404, "There is no such thing here, or it was too old to keep.")


@dataclass(frozen=True, kw_only=True)
class WebContext:
    settings: Settings
    database: Database
    executor: Executor
    clock: Callable[[], datetime]

    @cached_property
    def redactor(self) -> Redactor:
        return redactor_for(self.settings.secrets)

    @cached_property
    def logs(self) -> JobLogs:
        return JobLogs(executor=self.executor, redactor=self.redactor, clock=self.clock)

    @cached_property
    def wrong_tokens(self) -> WrongTokenLimit:
        return WrongTokenLimit(self.clock)

    def as_seen_by(self, change: Change) -> StoreContext:
        """Return the context in which a change's replies are worded: a terminal's, for a local run."""
        local = change.id if is_checkout(change.repository) else None
        return StoreContext(
            settings=self.settings, database=self.database, now=self.clock, terminal_change=local
        )

    def read(
        self,
        query: Callable[Concatenate[Session, Arguments], Found],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Found:
        """Run a query, and hide secrets and unprintable text in its answer."""
        with self.database.read() as session:
            found = query(session, *arguments, **options)
        return displayable_copy(self.redactor, found)


def context_of(request: Request) -> WebContext:
    context: WebContext = request.app.state.context
    return context


def path_of(request: Request) -> str:
    """Return the request's path relative to where the pages are mounted, without a leading slash."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope["pages_root"]).removeprefix("/")


ThisContext = Annotated[WebContext, Depends(context_of)]
