"""What a handler is given, and what it gives back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy.orm import Session

from bot.forges.base import Commented, Fetched, ForgeError, PullRequest
from bot.service.context import ServiceContext
from bot.service.outbox import messages
from bot.service.plan.revisions import Revision, read_revision
from bot.service.progress.finish import start_key
from bot.store.models import Change, InboxEvent, Pipeline
from bot.store.results import pipeline_view
from bot.views import CommandName, PipelineView
from pipelines.git import Git


@dataclass(frozen=True, kw_only=True)
class CommandResult:
    """What came of a command, for a terminal that waits for it."""

    refused: bool = False
    pipeline: int | None = None
    plan: PipelineView | None = None


@dataclass(frozen=True, kw_only=True)
class EventContext:
    """One event's turn on its change."""

    context: ServiceContext
    # As it was read; `deciding` gives the one to change.
    change: Change
    event_id: int
    # The id of the comment that the replies answer, if the event is one.
    answers: str | None = None

    @contextmanager
    def deciding(self) -> Iterator[tuple[Session, Change]]:
        """Open the transaction that stores the event's effects and marks it handled: both or neither."""
        with self.context.database.write() as session:
            event = session.get_one(InboxEvent, self.event_id)
            if event.handled_at is not None:
                raise AlreadyHandled
            event.handled_at = self.context.now()
            yield session, session.get_one(Change, self.change.id)

    def reply(self, body: str, *, key: str | None = None) -> None:
        """End the turn with a comment and nothing else."""
        with self.deciding() as (session, change):
            messages.say(
                self.context,
                session,
                change,
                key=key or reply_key(self.event_id),
                body=body,
                answers=self.answers,
            )

    def ignore(self) -> None:
        with self.deciding():
            pass


class AlreadyHandled(Exception):
    """Another process handled the event while this one was looking at the world."""


@dataclass(frozen=True, kw_only=True)
class CommandContext(EventContext):
    """A turn whose event is a command from someone who may give one."""

    comment: Commented
    pull_request: PullRequest

    def fetch(self) -> Fetched:
        return fetch_pull_request(self.context, self.pull_request)

    def revision(self, fetched: Fetched, commit: str) -> Revision:
        context = self.context
        return read_revision(
            fetched,
            commit,
            is_base=self.change.kind == "branch",
            trusted=context.terminal,
            today=context.now().date(),
        )

    def new_pipeline(self, session: Session, command: CommandName, commit: str) -> Pipeline:
        """Give the command its number and its first comment, ahead of any ABORTED that it causes."""
        pipeline = Pipeline(
            change_id=self.change.id,
            command=command,
            commit=commit,
            base_branch=self.pull_request.base_branch,
            requested_by=self.comment.author,
            invocation_url=self.comment.url,
            event_id=self.event_id,
            # Not `running` yet, so that it is not taken for the pipeline that it is about to end.
            state="incomplete",
            created_at=self.context.now(),
        )
        session.add(pipeline)
        session.flush()
        body = self.context.style.triggered(pipeline_view(session, pipeline))
        messages.say(
            self.context,
            session,
            pipeline.change,
            key=start_key(pipeline.id),
            body=body,
            answers=self.answers,
        )
        return pipeline


def fetch_pull_request(context: ServiceContext, pull_request: PullRequest) -> Fetched:
    """Fetch its base branch and its head. The forge's git side can lag behind its API, which is an outage."""
    number, head = pull_request.number, pull_request.head
    fetched = context.forge.fetch(pull_request.repository, branch=pull_request.base_branch, number=number)
    if not context.terminal and Git(fetched.path).resolve(head) is None:
        raise ForgeError(f"refs/pull/{number}/head does not hold the head, {head}, yet")
    return fetched


def reply_key(event_id: int) -> str:
    return f"reply:{event_id}"
