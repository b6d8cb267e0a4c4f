"""Runs a pull request command on the checkout, through the same inbox, handlers and loops as a comment."""

import json
import signal
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock

from bot.cli.common.from_settings import make_executor, open_database
from bot.cli.common.output import MarkdownError
from bot.cli.common.rendering import print_markdown
from bot.cli.run import orphans, reports
from bot.cli.run.progress import RunProgress
from bot.commands import model
from bot.forges.base import CommentEvent
from bot.forges.checkout import CheckoutForge, open_checkout
from bot.replies import refusals
from bot.service import retention
from bot.service.context import ServiceContext
from bot.service.dispatch import dispatcher
from bot.service.events import processor
from bot.service.handlers.event_context import CommandResult, reply_key
from bot.service.progress.finish import end_key
from bot.service.progress.gates import gate_of
from bot.service.progress.reconciler import reconcile
from bot.settings import home_problem, load_settings
from bot.store.changes import ensure_change
from bot.store.inbox import add_event, mark_handled, unhandled_events
from bot.store.jobs import live_jobs
from bot.store.models import Change, ChangeKind, Pipeline
from bot.store.outbox import find_message
from bot.store.pipeline_view import has_changed_state, pipeline_view
from bot.views import Gate, PipelineView
from pipelines.errors import InputError
from pipelines.executors.base import ExecutorError
from pipelines.git import GitError

_TICK_SECONDS = 0.03
# Polling takes CPU time from the jobs, so the pause between polls grows by 2% of the pipeline's age.
_PAUSE_SHARE = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_STOP_SECONDS = 30
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def execute(arguments: Sequence[str], command: model.Command, options: model.TerminalOptions) -> int:
    """Run a command, print its result, and return the exit status."""
    try:
        terminal = _Terminal(options, starts_jobs=isinstance(command, model.RunCommand))
        # Closing merges SQLite's write-ahead log into the database file; exiting alone would not.
        with closing(terminal.context.database):
            return _execute(terminal, arguments, command, options)
    except (GitError, ExecutorError) as error:
        raise InputError(str(error)) from None


def _execute(
    terminal: "_Terminal", arguments: Sequence[str], command: model.Command, options: model.TerminalOptions
) -> int:
    if terminal.forge.dirty_submodules and _uses_working_tree(command):
        raise MarkdownError(refusals.dirty_submodules(terminal.forge.dirty_submodules))
    junit = reports.junit_path(options.junit)
    with terminal.following(command), _recording_signals() as signals:
        result, reply = terminal.send(arguments)
        if result.refused:
            raise MarkdownError(reply)
        if isinstance(command, model.RunCommand):
            assert result.pipeline is not None
            terminal.follow(result.pipeline, signals, stream_logs=command.detailed_log)
    terminal.wait_for_stopping_jobs()

    view = result.plan or terminal.view(result.pipeline)
    gate = terminal.gate(
        view.commit if view and not isinstance(command, model.StatusCommand) else terminal.forge.head
    )
    text = reply or terminal.message(end_key(result.pipeline or 0))
    if options.json:
        print(text, file=sys.stderr)
    else:
        print_markdown(text, sys.stdout)
    if view is not None:
        reports.print_logs(view, terminal.context.executor)
        if isinstance(command, model.RunCommand) and view.state == "failure" and not command.once:
            _explain_missing_base(terminal.forge, view.commit)
    if options.json:
        print(json.dumps(reports.as_json(view, gate), indent=2))
    if junit is not None:
        reports.write_junit(junit, view)

    if signals:
        return 128 + signals[0]
    if isinstance(command, model.StatusCommand):
        return 0 if gate.state == "success" else 1
    return 1 if view is not None and view.state in ("failure", "aborted") else 0


def _explain_missing_base(forge: CheckoutForge, commit: str) -> None:
    if forge.base_tip is None:
        print("There is no commit yet to compare a failure with, so commit what passes.", file=sys.stderr)
    elif forge.on_base and commit == forge.base_tip:
        print(
            f"This commit is itself the base ({forge.base_branch}). To compare it with another, give --base.",
            file=sys.stderr,
        )


def _uses_working_tree(command: model.Command) -> bool:
    inner = command.run if isinstance(command, model.PlanCommand) else command
    if isinstance(inner, model.RunCommand | model.SkipCommand | model.ReusePipelineCommand):
        return inner.commit is None
    return isinstance(inner, model.StatusCommand)


@contextmanager
def _recording_signals() -> Iterator[list[int]]:
    """Record signals instead of raising, so that Ctrl-C cannot interrupt a step and leave a job untracked."""
    received: list[int] = []
    # A signal that the parent process ignores, as nohup does, stays ignored.
    handled = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda got, _: received.append(got)) for number in handled}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Terminal:
    """Runs the service's loops for the checkout's branch. A lock lets several terminals take turns."""

    def __init__(self, options: model.TerminalOptions, *, starts_jobs: bool) -> None:
        settings = load_settings()
        if settings.executor == "jenkins" and not starts_jobs:
            # Jenkins cannot run a checkout's jobs, so any existing jobs of this branch ran locally.
            settings = settings.model_copy(update={"executor": "local"})
        outputs = [settings.home, *([Path(options.junit)] if options.junit else [])]
        self.forge: CheckoutForge = open_checkout(Path.cwd(), base=options.base, exclude=outputs)
        database = open_database(settings)
        with database.write() as session:
            kind: ChangeKind = "branch" if self.forge.on_base else "pull_request"
            self._change = ensure_change(session, self.forge.repository, kind, self.forge.branch).id
        self.context = ServiceContext(
            settings=settings,
            database=database,
            forge=self.forge,
            executor=make_executor(settings, terminal=True),
            terminal_change=self._change,
        )
        self._file_lock = orphans.turn_lock(settings, self._change)
        retention.sweep(self.context)

    def following(self, command: model.Command) -> AbstractContextManager[None]:
        is_run = isinstance(command, model.RunCommand)
        return orphans.following(self.context.settings, self._change) if is_run else nullcontext()

    def send(self, arguments: Sequence[str]) -> tuple[CommandResult, str]:
        """Store a command in the inbox and handle it. Return its result and its reply, which may be empty."""
        context, now = self.context, self.context.now()
        comment = CommentEvent(
            repository=self.forge.repository,
            number=self.forge.branch,
            comment_id=uuid.uuid4().hex,
            author=self.forge.user,
            body="",
            arguments=tuple(arguments),
            created_at=now,
        )
        # Keep the lock until the command is handled. Another terminal would use a different snapshot.
        with self._lock():
            with context.database.write() as session:
                # Discard commands that a crashed terminal left unhandled.
                change = session.get_one(Change, self._change)
                mark_handled(session, [event_id for event_id, _ in unhandled_events(session, change)], now)
                event_id = add_event(session, change, comment, key=f"terminal:{comment.comment_id}", now=now)
            assert event_id is not None
            while True:
                self._collect_results()
                if (result := processor.handle_next(context, self._change)) is not None:
                    return result, self.message(reply_key(event_id))
                time.sleep(_TICK_SECONDS)

    def follow(self, pipeline: int, signals: Sequence[int], *, stream_logs: bool) -> None:
        """Run the loops until the pipeline ends. Kill the pipeline if a signal arrives."""
        view = self.view(pipeline)
        assert view is not None
        began = time.monotonic()
        with RunProgress(self.context, view, stream_logs=stream_logs) as progress:
            while view.state == "running":
                if signals:
                    self.send(["kill"])
                with self._lock():
                    self._collect_results()
                    dispatcher.submit(self.context)
                    processor.process_change(self.context, self._change)
                view = self.view(pipeline, unless_unchanged=view) or view
                progress.show(view)
                if view.state == "running":
                    pause = _TICK_SECONDS + _PAUSE_SHARE * (time.monotonic() - began)
                    time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))

    def wait_for_stopping_jobs(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline:
            with self._lock():
                self._collect_results()
            with self.context.database.read() as session:
                jobs = live_jobs(session, session.get_one(Change, self._change))
            if not any(job.stop_requested_at for job in jobs):
                return
            time.sleep(_TICK_SECONDS)

    def view(
        self, number: int | None, *, unless_unchanged: PipelineView | None = None
    ) -> PipelineView | None:
        with self.context.database.read() as session:
            pipeline = session.get(Pipeline, number) if number else None
            if pipeline is None or (
                unless_unchanged and not has_changed_state(session, pipeline, unless_unchanged)
            ):
                return None
            return pipeline_view(session, pipeline)

    def gate(self, commit: str) -> Gate:
        with self.context.database.read() as session:
            return gate_of(self.context, session, session.get_one(Change, self._change), commit)

    def message(self, key: str) -> str:
        with self.context.database.read() as session:
            message = find_message(session, key)
            return (message and message.body) or ""

    def _collect_results(self) -> None:
        dispatcher.collect(self.context)
        reconcile(self.context, self._change)

    def _lock(self) -> FileLock:
        # filelock creates missing folders, so it would replace a home that is gone with an empty one.
        if problem := home_problem(self.context.settings.home):
            raise InputError(problem)
        return self._file_lock
