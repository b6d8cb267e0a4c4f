"""Opens the database and builds the executor that the settings name."""

import logging
import shlex
import shutil

from bot.service import logs
from bot.service.context import StoreContext
from bot.settings import PREFIX, Settings, home_problem, load_settings
from bot.store.database import Database
from pipelines.errors import InputError
from pipelines.executors.base import Executor
from pipelines.executors.jenkins import JenkinsExecutor
from pipelines.executors.local import LocalExecutor
from pipelines.executors.slurm import SlurmExecutor


def open_database(settings: Settings) -> Database:
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"STAGEBOT_HOME cannot be made: {error}") from None
    if settings.database_url is None and (problem := home_problem(settings.home)):
        raise InputError(problem)
    # Commands that configure no logging, which is all but `serve`, still get warnings with secrets masked.
    logging.lastResort = logs.handler(
        settings.home, logs.Formatter(settings.secrets, "stagebot: %(message)s")
    )
    logging.lastResort.setLevel(logging.WARNING)
    return Database(settings.database)


def open_store_context() -> StoreContext:
    settings = load_settings()
    return StoreContext(settings=settings, database=open_database(settings))


def make_executor(settings: Settings, *, terminal: bool) -> Executor:
    # In a terminal the tests are the user's own, so they get the whole environment, as with plain pytest.
    pass_env = None if terminal else settings.pass_env
    try:
        match settings.executor:
            case "local":
                return LocalExecutor(
                    settings.home, secrets=settings.secrets, pass_env=pass_env, max_jobs=settings.max_jobs
                )
            case "jenkins":
                return _jenkins(settings, terminal=terminal)
            case "slurm":
                return _slurm(settings, pass_env)
    except ValueError as error:
        raise InputError(
            f"the {PREFIX}{settings.executor.upper()}_* settings cannot be used: {error}"
        ) from None


def jenkins_account(settings: Settings, *, error_prefix: str) -> tuple[str, str, str]:
    """Return the URL, user and token. If any is unset, raise `error_prefix` followed by the missing names."""
    url, user, token = settings.jenkins_url, settings.jenkins_user, settings.jenkins_token
    if not (url and user and token):
        values = {"URL": url, "USER": user, "TOKEN": token}
        unset = ", ".join(f"{PREFIX}JENKINS_{name}" for name, value in values.items() if not value)
        raise InputError(f"{error_prefix} {unset}")
    return url, user, token.get_secret_value()


def _jenkins(settings: Settings, *, terminal: bool) -> Executor:
    if terminal:
        raise InputError(
            f"Jenkins's agents cannot reach the commits of this checkout: set {PREFIX}EXECUTOR=local, "
            "or push and comment /bot run"
        )
    url, user, token = jenkins_account(settings, error_prefix=f"{PREFIX}EXECUTOR is jenkins, which needs")
    return JenkinsExecutor(
        settings.home,
        url=url,
        user=user,
        token=token,
        job=settings.jenkins_job,
        credential=settings.jenkins_credential,
        queue_seconds=settings.queue_minutes * 60,
    )


def _slurm(settings: Settings, pass_env: tuple[str, ...] | None) -> Executor:
    if not shutil.which("sbatch"):
        raise InputError(f"{PREFIX}EXECUTOR is slurm, and there is no sbatch on the PATH")
    return SlurmExecutor(
        settings.home,
        secrets=settings.secrets,
        pass_env=pass_env,
        options=shlex.split(settings.slurm_options),
        python=settings.slurm_python,
        queue_seconds=settings.queue_minutes * 60,
    )
