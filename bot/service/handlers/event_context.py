"""The argument and the result of a handler."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bot.forges.base import CommentEvent, FetchedRepository, ForgeError, PullRequest
from bot.service.context import ServiceContext
from bot.service.outbox.queueing import queue_comment
from bot.service.plan.merges import read_merge
from bot.service.plan.revisions import Revision, read_revision
from bot.service.progress.finish import start_key
from bot.store.database import Session
from bot.store.models import Change, InboxEvent, Pipeline
from bot.store.pipeline_view import pipeline_view
from bot.views import CommandName, PipelineView
from pipelines.git import Git


@dataclass(frozen=True, kw_only=True)
class CommandResult:
    """The result of a command, for a terminal that waits for it."""

    refused: bool = False
    pipeline: int | None = None
    plan: PipelineView | None = None


@dataclass(frozen=True)
class EventContext:
    """The event that is being handled, and its pull request, branch or merge group."""

    service: ServiceContext
    # A read-only copy. `transaction` yields the one to modify.
    change: Change
    event_id: int
    # The id of the comment that the replies answer, if the event is one.
    answers: str | None = field(default=None, kw_only=True)

    @contextmanager
    def transaction(self) -> Iterator[tuple[Session, Change]]:
        """Open the transaction that stores the event's effects and marks it handled: both or neither."""
        with self.service.database.write() as session:
            event = session.get_one(InboxEvent, self.event_id)
            if event.handled_at is not None:
                raise AlreadyHandled
            event.handled_at = self.service.now()
            yield session, session.get_one(Change, self.change.id)

    def queue_reply(self, session: Session, body: str, *, key: str | None = None) -> None:
        key = key or reply_key(self.event_id)
        queue_comment(self.service, session, self.change, key=key, body=body, answers=self.answers)

    def reply(self, body: str, *, key: str | None = None) -> None:
        """Finish the event with a comment and no other effect."""
        with self.transaction() as (session, _):
            self.queue_reply(session, body, key=key)

    def ignore(self) -> None:
        """Finish the event without any effect."""
        with self.transaction():
            pass


class AlreadyHandled(Exception):
    """Another process handled the event while this one was reading the forge or git."""


@dataclass(frozen=True)
class CommandContext(EventContext):
    """An event that is a command from someone who may give commands."""

    comment: CommentEvent
    pull_request: PullRequest

    def fetch(self) -> FetchedRepository:
        return fetch_pull_request(self.service, self.pull_request)

    def revision(
        self, fetched: FetchedRepository, commit: str, *, merge: bool = False, keep_base: bool = True
    ) -> Revision:
        """Read what a command tests: the commit merged into the base. A terminal must ask for the `merge`."""
        if merge or not self.service.terminal:
            keep_base = keep_base and not self.service.terminal
            return read_merge(self.service, self.change, fetched, commit, keep_base=keep_base)
        is_base, today = self.change.kind == "branch", self.service.now().date()
        return read_revision(fetched, commit, is_base=is_base, trusted=True, today=today)

    def new_pipeline(self, session: Session, command: CommandName, commit: str) -> Pipeline:
        """Add the command's pipeline and queue its first comment, before any ABORTED reply that it causes."""
        pipeline = Pipeline(
            change_id=self.change.id,
            command=command,
            commit=commit,
            base_branch=self.pull_request.base_branch,
            requested_by=self.comment.author,
            invocation_url=self.comment.url,
            event_id=self.event_id,
            # Not `running` yet, or `stop_work` would mistake it for the pipeline to stop.
            state="incomplete",
            created_at=self.service.now(),
        )
        session.add(pipeline)
        session.flush()
        body = self.service.style.triggered(pipeline_view(session, pipeline))
        self.queue_reply(session, body, key=start_key(pipeline.id))
        return pipeline


def fetch_pull_request(service: ServiceContext, pull_request: PullRequest) -> FetchedRepository:
    """Fetch the base branch and the head. If the forge's git lags behind its API, raise `ForgeError`."""
    number, head = pull_request.number, pull_request.head
    fetched = service.forge.fetch(pull_request.repository, branch=pull_request.base_branch, number=number)
    if not service.terminal and Git(fetched.path).resolve(head) is None:
        raise ForgeError(f"refs/pull/{number}/head does not hold the head, {head}, yet")
    return fetched


def reply_key(event_id: int) -> str:
    return f"reply:{event_id}"
