"""Settles the pipelines of a `stagebot run` that was killed, which nobody else would collect.

Its jobs go on, since the next run can adopt them. Their results are stored as they end. No further job
starts: only the terminal had the user's environment.
"""

import fcntl
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from filelock import FileLock

from bot.cli.common.from_settings import make_executor
from bot.forges.base import Forge
from bot.service.context import ServiceContext
from bot.service.dispatch import dispatcher
from bot.service.progress.reconciler import reconcile, stop_work
from bot.settings import Settings
from bot.store.database import Database
from bot.store.jobs import live_jobs
from bot.store.models import Change
from bot.store.run_lookup import unfinished_changes
from pipelines.inherited_locks import try_acquire

log = logging.getLogger(__name__)

_EVERY_SECONDS = 1
_PAUSE_AFTER_ERROR = 30


def turn_lock(settings: Settings, change: int) -> FileLock:
    """Return the lock with which several processes take turns to work on a checkout's branch."""
    return FileLock(settings.home / "terminals" / f"{change}.lock")


@contextmanager
def following(settings: Settings, change: int) -> Iterator[None]:
    """Show that a terminal follows the change's run. The kernel drops the lock however the process ends."""
    path = _follower_file(settings, change)
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        file.truncate(0)
        file.write(settings.executor.encode())
        yield


@contextmanager
def watching(settings: Settings, database: Database) -> Iterator[None]:
    """Settle orphaned pipelines now, and then every second in a thread."""
    stopping = threading.Event()

    def settle_safely() -> float:
        try:
            settle(settings, database)
        except Exception as error:
            log.warning("the jobs of a killed `stagebot run` could not be collected: %s", error)
            return _PAUSE_AFTER_ERROR
        return _EVERY_SECONDS

    def repeat(pause: float) -> None:
        while not stopping.wait(pause):
            pause = settle_safely()

    thread = threading.Thread(target=repeat, args=[settle_safely()], name="orphans")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def settle(settings: Settings, database: Database) -> None:
    with database.read() as session:
        changes = unfinished_changes(session)
    for change in changes:
        # Without the file, the change is the service's, or its jobs are in another machine's home.
        path = _follower_file(settings, change)
        if path.exists() and (unfollowed := try_acquire(path)):
            with unfollowed, turn_lock(settings, change):
                executor = path.read_text() or settings.executor
                _settle(settings.model_copy(update={"executor": executor}), database, change)


def _settle(settings: Settings, database: Database, change_id: int) -> None:
    context = ServiceContext(
        settings=settings,
        database=database,
        # Collecting and reconciling read nothing from the checkout, which may be gone.
        forge=cast(Forge, None),
        executor=make_executor(settings, terminal=True),
        terminal_change=change_id,
    )
    dispatcher.collect(context)
    reconcile(context, change_id)
    with database.write() as session:
        change = session.get_one(Change, change_id)
        if all(job.state != "submitted" for job in live_jobs(session, change)):
            stop_work(context, session, change, reason="abandoned")
    # Only the dispatcher can end the jobs that were waiting for their turn.
    dispatcher.collect(context)


def _follower_file(settings: Settings, change: int) -> Path:
    return settings.home / "terminals" / f"{change}.follower"
