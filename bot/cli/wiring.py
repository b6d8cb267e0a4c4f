"""Builds the parts that the settings name."""

from bot.service.context import Desk
from bot.settings import Settings, load_settings
from bot.store.database import Database
from pipelines.errors import InputError
from pipelines.executors.base import Executor
from pipelines.executors.local import LocalExecutor


def open_database(settings: Settings) -> Database:
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"STAGEBOT_HOME cannot be made: {error}") from None
    return Database(settings.database)


def open_desk() -> Desk:
    settings = load_settings()
    return Desk(settings=settings, database=open_database(settings))


def make_executor(settings: Settings, *, terminal: bool) -> Executor:
    # A terminal's tests are its user's own, and get that user's environment as plain pytest would.
    pass_env = None if terminal else settings.pass_env
    return LocalExecutor(
        settings.home, secrets=settings.secrets, pass_env=pass_env, max_jobs=settings.max_jobs
    )
