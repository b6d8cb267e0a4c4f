"""Checks that the local or Slurm executor works, and which stages it can run. Jenkins has its own file."""

import functools
import shlex
import shutil

from bot.cli.common.from_settings import make_executor
from bot.cli.doctor import jenkins
from bot.cli.doctor.check_result import CheckResults, error, ok, unverified, warning
from bot.cli.doctor.stages import Tables, check_support
from bot.replies.markup import count
from bot.settings import Settings
from pipelines.catalog.model import Platform, Stage
from pipelines.errors import InputError
from pipelines.executors.base import Executor, ExecutorError
from pipelines.executors.slurm.dry_run import SlurmDryRun

_SLURM_PROGRAMS = ("sbatch", "squeue", "scontrol", "scancel")


def check(settings: Settings, tables: Tables) -> CheckResults:
    try:
        executor = make_executor(settings, terminal=False)
    except InputError:
        yield unverified(f"{settings.executor} was not asked", "Correct its settings first; see above.")
        return
    if settings.executor == "local":
        yield from _local(settings, executor, tables)
    elif settings.executor == "jenkins":
        yield from jenkins.check(settings, executor, tables)
    elif settings.executor == "slurm":
        yield from _slurm(settings, tables)
    if not tables and settings.uses_github:
        yield unverified("which stages it can run", "No stage table could be read; see above.")


def _local(settings: Settings, executor: Executor, tables: Tables) -> CheckResults:
    if shutil.which("bash"):
        yield ok("local: jobs run on this machine, as this user")
    else:
        yield error("there is no bash on the PATH, and a stage's commands need it", "Install bash.")
    yield from check_support(
        tables,
        lambda stage: executor.support(stage).obstacle,
        fix="Use a machine that has it, or mark the platform `optional`.",
        for_service=settings.uses_github,
    )


def _slurm(settings: Settings, tables: Tables) -> CheckResults:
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
        yield from _cluster(dry_run, tables)
    except ExecutorError as problem:
        yield error(str(problem), "See that `scontrol ping` works here, as this user.")
        return
    yield unverified(
        f"that the nodes see {settings.home}, and have git, bash and the Python of the jobs",
        f"Try `srun ls {shlex.quote(str(settings.home))}` after the first start.",
    )


def _cluster(dry_run: SlurmDryRun, tables: Tables) -> CheckResults:
    partitions = dry_run.layout().partitions
    yield ok(f"Slurm answers, and has {count(len(partitions), 'partition')}: {', '.join(partitions)}")
    fix = "Correct STAGEBOT_SLURM_OPTIONS, or the platform's `label`, which names its partition."

    # Cached, so that Slurm is asked once for all stages that request the same resources.
    @functools.cache
    def refusal(platform: Platform, gpus: int, nodes: int, minutes: float) -> str | None:
        stage = Stage(name="any", platform=platform, gpus=gpus, nodes=nodes, timeout_minutes=minutes)
        return dry_run.refusal(stage)

    yield from check_support(
        tables, lambda s: refusal(s.platform, s.gpus, s.nodes, s.timeout_minutes), fix=fix, for_service=True
    )
    if not tables:
        reason = dry_run.refusal(Stage(name="any", platform=Platform(name="any")))
        yield warning(f"a CPU job cannot run: {reason}", fix) if reason else ok("it would accept a CPU job")
