"""Builds sbatch's arguments from the job's spec and the operator's options."""

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.executors.slurm.partitions import Partition, parse_time
from pipelines.worker.protocol.spec_and_report import JobSpec

# The worker's time limit ends 120 seconds before Slurm's, since only the worker can name the slow test.
_MARGIN_SECONDS = 120
# These would hide the job from the executor, change its environment, or overrule the stage.
_RESERVED = (
    "-J --job-name -o --output -e --error -i --input -D --chdir --open-mode --export --export-file"
    " --get-user-env -a --array --wrap -W --wait -H --hold --test-only --requeue -M --clusters --uid"
    " -N --nodes -n --ntasks --ntasks-per-node --gres -G --gpus --gpus-per-node --time-min"
)


@dataclass(frozen=True, kw_only=True)
class SbatchOptions:
    """The operator's sbatch options. Those that the executor combines with its own have their own fields."""

    partition: str | None = None
    exclude: str | None = None
    max_seconds: float = math.inf
    # sbatch refuses these in a job without GPUs.
    per_gpu: tuple[str, ...] = ()
    others: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SbatchRequest:
    arguments: tuple[str, ...]
    # The worker's limit, which is the stage's unless Slurm allows less.
    timeout_seconds: float
    # What srun needs to open a shell on a node like the job's.
    shell_arguments: tuple[str, ...]


def parse_options(words: Sequence[str]) -> SbatchOptions:
    """Raise ValueError for an option that would break the executor."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in (("-p", "--partition"), ("-x", "--exclude"), ("-t", "--time")):
        parser.add_argument(*names)
    parser.add_argument("--cpus-per-gpu")
    parser.add_argument("--mem-per-gpu")
    try:
        known, others = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise ValueError(f"the Slurm options are wrong: {error}") from None
    previous = ""
    for word in others:
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name in _RESERVED.split():
            raise ValueError(f"the Slurm option {name} cannot be given, since stagebot decides it")
        # sbatch would take a stray word as the script to run.
        if word == "--" or not (word.startswith("-") or re.fullmatch(r"-\w|--[\w-]+", previous)):
            raise ValueError(f"{word!r} among the Slurm options is no option")
        previous = word
    seconds = math.inf if known.time is None else parse_time(known.time)
    if not seconds:
        raise ValueError(f"the Slurm option --time is {known.time!r}, which is no time such as 4:00:00")
    per_gpu = {"--cpus-per-gpu": known.cpus_per_gpu, "--mem-per-gpu": known.mem_per_gpu}
    return SbatchOptions(
        partition=known.partition,
        exclude=known.exclude,
        max_seconds=seconds,
        per_gpu=tuple(f"{name}={value}" for name, value in per_gpu.items() if value),
        others=tuple(others),
    )


def gpus_per_node(gpus: int, nodes: int) -> int:
    return math.ceil(gpus / nodes)


def make_request(
    spec: JobSpec, options: SbatchOptions, partition: Partition, *, avoid: Sequence[str]
) -> SbatchRequest:
    gpus = gpus_per_node(spec.gpus, spec.nodes)
    common = list(options.others)
    if label := spec.label or options.partition:
        common.append(f"--partition={label}")
    if gpus:
        common += [f"--gres=gpu:{gpus}", *options.per_gpu]
    if excluded := ",".join(filter(None, [options.exclude, *avoid])):
        common.append(f"--exclude={excluded}")
    allowed = min(options.max_seconds, partition.max_seconds)
    # With one task per GPU, a plain `srun` in a test starts all the ranks of a multi-node job.
    tasks = max(1, gpus) if spec.nodes > 1 else 1
    return SbatchRequest(
        arguments=(
            *common,
            f"--nodes={spec.nodes}",
            f"--ntasks-per-node={tasks}",
            _time(min(allowed, spec.timeout_seconds + _MARGIN_SECONDS)),
        ),
        timeout_seconds=min(spec.timeout_seconds, max(allowed - _MARGIN_SECONDS, allowed / 2)),
        shell_arguments=(*common, "--nodes=1", "--ntasks=1", _time(min(allowed, spec.debug_seconds))),
    )


def batch_arguments(name: str, log: Path) -> list[str]:
    """Return the sbatch options that do not depend on the job's resources."""
    path = str(log)
    # Slurm expands `%` in the path. If the path has a backslash, it only unescapes backslashes.
    pattern = path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")
    # A requeued job would reuse its output folder. stagebot retries under a new job id instead.
    return [f"--job-name={name}", f"--output={pattern}", "--open-mode=append", "--export=ALL", "--no-requeue"]


def _time(seconds: float) -> str:
    return f"--time={max(1, math.ceil(seconds / 60))}"
