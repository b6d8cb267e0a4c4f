"""Checks that the local or Slurm executor works, and which stages it can run. Jenkins has its own file."""

import functools
import shlex
import shutil
from dataclasses import replace

from bot.cli.common.from_settings import make_executor
from bot.cli.doctor import jenkins
from bot.cli.doctor.check_result import CheckResults, error, ok, unverified, warning
from bot.cli.doctor.stages import Tables, check_support
from bot.replies.markup import count
from bot.settings import Settings
from pipelines.catalog.model import ExecutorName, Platform, Stage
from pipelines.errors import InputError
from pipelines.executors.base import Executor, ExecutorError
from pipelines.executors.slurm.dry_run import SlurmDryRun

_SLURM_PROGRAMS = ("sbatch", "squeue", "scontrol", "scancel")


def check(settings: Settings, tables: Tables) -> CheckResults:
    """Check the default executor, and each other one that a platform names."""
    named = (stage.platform.executor for table in tables.values() for stage in table.stages)
    for name in dict.fromkeys([settings.executor, *filter(None, named)]):
        if name == "jenkins" != settings.executor and not settings.uses_github:
            yield ok(f"in a terminal, the platforms for Jenkins run on the {settings.executor} executor")
        else:
            yield from _check_one(settings, name, _stages_on(name, settings, tables))
    if not tables and settings.uses_github:
        yield unverified("which stages it can run", "No stage table could be read; see above.")


def _stages_on(name: ExecutorName, settings: Settings, tables: Tables) -> Tables:
    def runs_there(stage: Stage) -> bool:
        own = stage.platform.executor
        return name == (own if own and (settings.uses_github or own != "jenkins") else settings.executor)

    return {
        key: replace(table, stages=tuple(filter(runs_there, table.stages))) for key, table in tables.items()
    }


def _check_one(settings: Settings, name: ExecutorName, tables: Tables) -> CheckResults:
    # Without GitHub, only terminals start jobs, and those have no sandbox.
    settings = settings.model_copy(update={"sandbox": settings.sandbox and settings.uses_github})
    try:
        executor = make_executor(settings, terminal=False).executor(name)
    except InputError as problem:
        if name == settings.executor:
            yield unverified(f"{name} was not asked", "Correct its settings first; see above.")
        else:
            yield error(str(problem), "Until that is corrected, such a platform's stages do not run.")
        return
    if name == "jenkins":
        yield from jenkins.check(settings, executor, tables)
    elif name == "slurm":
        yield from _slurm(settings, executor, tables)
    else:
        yield from _local(settings, executor, tables)


def _local(settings: Settings, executor: Executor, tables: Tables) -> CheckResults:
    if shutil.which("bash"):
        yield ok(f"local: jobs run on this machine, as this user{', in a sandbox' * settings.sandbox}")
    else:
        yield error("there is no bash on the PATH, and a stage's commands need it", "Install bash.")
    yield from check_support(
        tables,
        lambda stage: executor.support(stage).obstacle,
        fix="Use a machine that has it, or mark the platform `optional`.",
        for_service=settings.uses_github,
    )


def _slurm(settings: Settings, executor: Executor, tables: Tables) -> CheckResults:
    if absent := [program for program in _SLURM_PROGRAMS if not shutil.which(program)]:
        yield error(f"there is no {', '.join(absent)} on the PATH", "Install all of Slurm's client commands.")
        return
    dry_run = SlurmDryRun(
        settings.home,
        secrets=settings.secrets,
        pass_env=settings.pass_env,
        options=shlex.split(settings.slurm_options),
    )
    try:
        yield from _cluster(dry_run, executor, tables)
    except ExecutorError as problem:
        yield error(str(problem), "See that `scontrol ping` works here, as this user.")
        return
    has_image = any(stage.platform.image for table in tables.values() for stage in table.stages)
    programs = "git, bash" + ", bubblewrap" * settings.sandbox + ", Apptainer" * has_image
    yield unverified(
        f"that the nodes see {settings.home}, and have {programs} and the Python of the jobs",
        f"Try `srun ls {shlex.quote(str(settings.home))}` after the first start.",
    )


def _cluster(dry_run: SlurmDryRun, executor: Executor, tables: Tables) -> CheckResults:
    partitions = dry_run.layout().partitions
    yield ok(f"Slurm answers, and has {count(len(partitions), 'partition')}: {', '.join(partitions)}")
    fix = "Correct STAGEBOT_SLURM_OPTIONS, or the platform's `label`, which names its partition."

    # Cached, so that Slurm is asked once for all stages that request the same resources.
    @functools.cache
    def refusal(platform: Platform, gpus: int, nodes: int, minutes: float) -> str | None:
        stage = Stage(name="any", platform=platform, gpus=gpus, nodes=nodes, timeout_minutes=minutes)
        return dry_run.refusal(stage)

    def obstacle(stage: Stage) -> str | None:
        resources = (stage.platform, stage.gpus, stage.nodes, stage.timeout_minutes)
        return refusal(*resources) or executor.support(stage).obstacle

    yield from check_support(tables, obstacle, fix=fix, for_service=True)
    if not tables:
        reason = dry_run.refusal(Stage(name="any", platform=Platform(name="any")))
        yield warning(f"a CPU job cannot run: {reason}", fix) if reason else ok("it would accept a CPU job")
