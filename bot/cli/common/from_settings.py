"""Opens the database and builds the executor that the settings name."""

import logging
import os
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

from bot.service import logs
from bot.service.context import StoreContext
from bot.settings import PREFIX, Settings, home_problem, load_settings
from bot.store.database import Database
from pipelines.catalog.model import ExecutorName
from pipelines.errors import InputError
from pipelines.executors.base import Executor
from pipelines.executors.job_environment import job_variables
from pipelines.executors.local import LocalExecutor
from pipelines.executors.mixed import MixedExecutor
from pipelines.executors.sandbox import Sandbox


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


def make_executor(settings: Settings, *, terminal: bool) -> MixedExecutor:
    """Raise InputError if STAGEBOT_EXECUTOR is not set up. A stage for another such executor does not run."""

    @cache
    def make(name: ExecutorName) -> Executor:
        if terminal and name == "jenkins" != settings.executor:
            # Jenkins cannot reach a checkout's commits, so a terminal tests such a platform where it can.
            return make(settings.executor)
        return _make_one(settings, name, terminal=terminal)

    return MixedExecutor(settings.home, settings.executor, make)


def make_sandbox(settings: Settings) -> Sandbox | None:
    """Return the sandbox of the service's jobs, or None if it is turned off."""
    if not settings.sandbox:
        return None
    # Only the service gets here, and a terminal need not import GitHub's client.
    from bot.cli.common.github_settings import key_file

    files = [key_file(settings)]
    if database := re.match(r"sqlite[^:]*:///([^?]+)", settings.database):
        files += (database[1] + suffix for suffix in ("", "-wal", "-shm", "-journal"))
    return Sandbox(settings.home, [Path(os.path.expanduser(file)) for file in files if file])  # noqa: PTH111


def require_sandbox(settings: Settings) -> None:
    """Raise InputError if the service's jobs need a sandbox that this machine cannot make."""
    sandbox = make_sandbox(settings) if settings.executor != "jenkins" else None
    variables = job_variables(os.environ, secrets=settings.secrets, pass_env=settings.pass_env)
    if sandbox and (problem := sandbox.problem(variables)):
        raise InputError(
            f"jobs need a sandbox, and {problem}. With {PREFIX}SANDBOX=off they run without one, and can "
            "take over the bot"
        )


def _make_one(settings: Settings, name: ExecutorName, *, terminal: bool) -> Executor:
    # In a terminal the tests are the user's own, so they get the whole environment, as with plain pytest.
    pass_env = None if terminal else settings.pass_env
    sandbox = None if terminal else make_sandbox(settings)
    asker = f"{PREFIX}EXECUTOR" if name == settings.executor else "the platform's `executor`"
    try:
        match name:
            case "local":
                return LocalExecutor(
                    settings.home,
                    secrets=settings.secrets,
                    pass_env=pass_env,
                    max_jobs=settings.max_jobs,
                    sandbox=sandbox,
                )
            case "jenkins":
                return _jenkins(settings, asker, terminal=terminal)
            case "slurm":
                return _slurm(settings, asker, pass_env, sandbox)
    except ValueError as error:
        raise InputError(f"the {PREFIX}{name.upper()}_* settings cannot be used: {error}") from None


def jenkins_account(settings: Settings, *, error_prefix: str) -> tuple[str, str, str]:
    """Return the URL, user and token. If any is unset, raise `error_prefix` followed by the missing names."""
    url, user, token = settings.jenkins_url, settings.jenkins_user, settings.jenkins_token
    if not (url and user and token):
        values = {"URL": url, "USER": user, "TOKEN": token}
        unset = ", ".join(f"{PREFIX}JENKINS_{name}" for name, value in values.items() if not value)
        raise InputError(f"{error_prefix} {unset}")
    return url, user, token.get_secret_value()


def _jenkins(settings: Settings, asker: str, *, terminal: bool) -> Executor:
    if terminal:
        raise InputError(
            f"Jenkins's agents cannot reach the commits of this checkout: set {PREFIX}EXECUTOR=local, "
            "or push and comment /bot run"
        )
    url, user, token = jenkins_account(settings, error_prefix=f"{asker} is jenkins, which needs")
    # Importing these two executors would slow the start of every local run.
    from pipelines.executors.jenkins import JenkinsExecutor

    return JenkinsExecutor(
        settings.home,
        url=url,
        user=user,
        token=token,
        job=settings.jenkins_job,
        credential=settings.jenkins_credential,
        service_url=settings.public_url,
        queue_seconds=settings.queue_minutes * 60,
    )


def _slurm(
    settings: Settings, asker: str, pass_env: tuple[str, ...] | None, sandbox: Sandbox | None
) -> Executor:
    if not shutil.which("sbatch"):
        raise InputError(f"{asker} is slurm, and there is no sbatch on the PATH")
    from pipelines.executors.slurm import SlurmExecutor

    return SlurmExecutor(
        settings.home,
        secrets=settings.secrets,
        pass_env=pass_env,
        options=shlex.split(settings.slurm_options),
        python=settings.slurm_python,
        sandbox=sandbox,
        queue_seconds=settings.queue_minutes * 60,
    )
