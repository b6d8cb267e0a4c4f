"""The pull request commands on a checkout: the same inbox, handlers and loops as a comment goes through."""

import fcntl
import json
import signal
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import select, update

from bot.cli.common.wiring import make_executor, open_database
from bot.cli.run import reports
from bot.cli.run.progress import Progress
from bot.commands.model import (
    Command,
    PlanCommand,
    ReusePipelineCommand,
    RunCommand,
    SkipCommand,
    StatusCommand,
    TerminalOptions,
)
from bot.forges.base import Commented
from bot.forges.checkout import CheckoutForge, open_checkout
from bot.replies import refusals
from bot.service import retention
from bot.service.context import ServiceContext
from bot.service.dispatch import dispatcher
from bot.service.events import inbox, processor
from bot.service.handlers.event_context import CommandResult, reply_key
from bot.service.progress.finish import end_key
from bot.service.progress.gates import gate_of
from bot.service.progress.reconciler import reconcile
from bot.settings import load_settings
from bot.store.changes import ensure_change, live_jobs
from bot.store.models import Change, ChangeKind, InboxEvent, Message, Pipeline
from bot.store.results import has_moved, pipeline_view
from bot.views import Gate, PipelineView
from pipelines.errors import InputError
from pipelines.executors.base import ExecutorError
from pipelines.git import GitError

_TICK_SECONDS = 0.03
# Looking at running jobs takes time from them, so the pause grows to this share of the pipeline's age.
_PAUSE_SHARE = 0.01
_LONGEST_PAUSE_SECONDS = 0.1
_STEP_SECONDS = 0.5
_STOP_SECONDS = 30
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def obey(arguments: Sequence[str], command: Command, options: TerminalOptions) -> int:
    """Carry out a command, print what came of it, and give the exit status."""
    try:
        terminal = _Terminal(options, starts_jobs=isinstance(command, RunCommand))
        # Closing it folds SQLite's log into the file, which the process's exit would not.
        with closing(terminal.context.database):
            return _obey(terminal, arguments, command, options)
    except (GitError, ExecutorError) as error:
        raise InputError(str(error)) from None


def _obey(terminal: "_Terminal", arguments: Sequence[str], command: Command, options: TerminalOptions) -> int:
    if terminal.forge.dirty_submodules and _is_about_the_working_tree(command):
        raise InputError(refusals.dirty_submodules(terminal.forge.dirty_submodules))
    junit = reports.junit_path(options.junit)
    with _noting_signals() as signals:
        answer, reply = terminal.give(arguments)
        if answer.refused:
            raise InputError(reply)
        if isinstance(command, RunCommand):
            assert answer.pipeline is not None
            terminal.follow(answer.pipeline, signals, stream_logs=command.detailed_log)
    terminal.wait_for_stopping_jobs()

    view = answer.plan or terminal.view(answer.pipeline)
    gate = terminal.gate(
        view.commit if view and not isinstance(command, StatusCommand) else terminal.forge.head
    )
    text = reply or terminal.said(end_key(answer.pipeline or 0))
    print(text, file=sys.stderr if options.json else sys.stdout)
    if view is not None:
        reports.print_logs(view, terminal.context.executor)
        if isinstance(command, RunCommand) and view.state == "failure":
            _explain_missing_base(terminal.forge, view.commit)
    if options.json:
        print(json.dumps(reports.as_json(view, gate), indent=2))
    if junit is not None:
        reports.write_junit(junit, view)

    if signals:
        return 128 + signals[0]
    if isinstance(command, StatusCommand):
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


def _is_about_the_working_tree(command: Command) -> bool:
    meant = command.run if isinstance(command, PlanCommand) else command
    return (
        meant.commit is None
        if isinstance(meant, RunCommand | SkipCommand | ReusePipelineCommand)
        else isinstance(meant, StatusCommand)
    )


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Turn Ctrl-C into a note, so that it cannot cut a step in half and leave a job unaccounted for."""
    received: list[int] = []
    # One that the caller ignores, as nohup does, stays ignored.
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda got, _: received.append(got)) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _Terminal:
    """One process's hold on the checkout's branch. Several may work on it at once, a step at a time."""

    def __init__(self, options: TerminalOptions, *, starts_jobs: bool) -> None:
        settings = load_settings()
        if settings.executor == "jenkins" and not starts_jobs:
            # Jenkins cannot run a checkout's jobs, so any that there are to look at are local.
            settings = settings.model_copy(update={"executor": "local"})
        outputs = [settings.home, *([Path(options.junit)] if options.junit else [])]
        self.forge: CheckoutForge = open_checkout(Path.cwd(), base=options.base, leave_out=outputs)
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
        self._lock_file = settings.home / "terminals" / f"{self._change}.lock"
        self._lock_file.parent.mkdir(exist_ok=True)
        retention.sweep(self.context)

    def give(self, arguments: Sequence[str]) -> tuple[CommandResult, str]:
        """Put a command through the inbox, and give what came of it with its reply, if it has one yet."""
        context, now = self.context, self.context.now()
        comment = Commented(
            repository=self.forge.repository,
            number=self.forge.branch,
            comment_id=uuid.uuid4().hex,
            author=self.forge.user,
            body="",
            arguments=tuple(arguments),
            created_at=now,
        )
        # The lock is held until it is handled, so it is handled here, with this process's view of the files.
        with self._turn():
            with context.database.write() as session:
                # What a terminal that died has left unhandled is wanted by nobody.
                left = update(InboxEvent).filter_by(change_id=self._change, handled_at=None)
                session.execute(left.values(handled_at=now))
                change = session.get_one(Change, self._change)
                event = inbox.store(session, change, comment, key=f"terminal:{comment.comment_id}", now=now)
            assert event is not None
            while True:
                self._take_in()
                if (answer := processor.handle_next(context, self._change)) is not None:
                    return answer, self.said(reply_key(event.id))
                time.sleep(_TICK_SECONDS)

    def follow(self, pipeline: int, signals: Sequence[int], *, stream_logs: bool) -> None:
        """Run the loops until the pipeline ends. A signal kills it."""
        view = self.view(pipeline)
        assert view is not None
        began = time.monotonic()
        with Progress(self.context, view, stream_logs=stream_logs) as progress:
            while view.state == "running":
                if signals:
                    self.give(["kill"])
                with self._turn():
                    self._take_in()
                    dispatcher.submit(self.context)
                    processor.step_lane(self.context, self._change)
                view = self.view(pipeline, unless_unchanged=view) or view
                progress.show(view)
                if view.state == "running":
                    pause = max(_TICK_SECONDS, _PAUSE_SHARE * (time.monotonic() - began))
                    self._wait_for_news(signals, min(pause, _LONGEST_PAUSE_SECONDS))

    def _wait_for_news(self, signals: Sequence[int], pause: float) -> None:
        """Ask only the executor for a while: stepping the loops at every tick takes a fifth of a core."""
        with self.context.database.read() as session:
            live = live_jobs(session, session.get_one(Change, self._change))
        jobs = [job.id for job in live if job.state == "submitted"]
        deadline = time.monotonic() + _STEP_SECONDS
        time.sleep(pause)
        # The next step meets the same error, and deals with it.
        with suppress(ExecutorError):
            while jobs and not signals and time.monotonic() < deadline:
                if not {"queued", "running"}.issuperset(self.context.executor.poll(jobs).values()):
                    return
                time.sleep(pause)

    def wait_for_stopping_jobs(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline:
            with self._turn():
                self._take_in()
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
            if pipeline is None or (unless_unchanged and not has_moved(session, pipeline, unless_unchanged)):
                return None
            return pipeline_view(session, pipeline)

    def gate(self, commit: str) -> Gate:
        with self.context.database.read() as session:
            return gate_of(self.context, session, session.get_one(Change, self._change), commit)

    def said(self, key: str) -> str:
        with self.context.database.read() as session:
            return session.scalar(select(Message.body).filter_by(key=key)) or ""

    def _take_in(self) -> None:
        dispatcher.collect(self.context)
        reconcile(self.context, self._change)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock_file.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
