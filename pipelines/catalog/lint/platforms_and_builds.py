"""Checks the platforms' keys, and which builds the stages get."""

from collections.abc import Iterator

from pipelines.catalog.findings import did_you_mean, quoted, warning
from pipelines.catalog.gpu_names import sm_of
from pipelines.catalog.model import Finding, Platform, Stage, StageTable
from pipelines.worker.protocol.cpu_names import ARCHITECTURES

_PLATFORM_KEYS = ("label", "image", "environment", "optional", "executor", "mounts")
_STAGE_KEYS = ("env", "args", "needs")
# A platform may have any key, so only one this similar to a known key is reported as a typo.
_TYPO_SIMILARITY = 0.8


def check_platforms(table: StageTable) -> Iterator[Finding]:
    used = {stage.platform.name: stage.platform for stage in table.stages}
    for platform in used.values():
        for problem in (*_key_problems(platform), *_hardware_problems(platform)):
            yield warning(platform.source, problem)


def check_builds(table: StageTable) -> Iterator[Finding]:
    for stage in table.stages:
        for problem in _build_problems(table, stage):
            yield warning(stage.source, problem)


def _key_problems(platform: Platform) -> Iterator[str]:
    name, facts = quoted(platform.name), platform.facts
    for key in (*facts, *platform.unread_keys):
        problem = f"the key {quoted(key)} of the platform {name} is no setting"
        if key in _PLATFORM_KEYS:
            continue
        if fix := did_you_mean(key, _PLATFORM_KEYS, cutoff=_TYPO_SIMILARITY):
            yield problem + fix
        elif key in _STAGE_KEYS and key in platform.unread_keys:
            yield f"{problem}; give it to the platform's stages"
    only_a_fact = f"of the platform {name} is only a fact for conditions"
    if facts.get("executor") and platform.executor is None:
        yield f"the executor {quoted(str(facts['executor']))} {only_a_fact}; write local, jenkins or slurm"
    if facts.get("mounts") and not platform.mounts:
        yield f"the mounts {quoted(str(facts['mounts']))} {only_a_fact}; write a list of absolute paths"


def _hardware_problems(platform: Platform) -> Iterator[str]:
    name, gpu, sm = quoted(platform.name), platform.gpu, platform.sm
    if gpu is not None and sm is None:
        problem = f"the SM of the GPU {quoted(gpu)} is unknown, so no SM waiver applies"
        yield f"{problem}; give `sm` for the platform {name}"
    elif gpu is not None and sm_of(gpu) not in (None, sm):
        yield f"the platform {name} says sm {sm}, but {gpu} is {sm_of(gpu)}"
    if platform.cpu not in (None, *ARCHITECTURES):
        fix = did_you_mean(str(platform.cpu), ARCHITECTURES) or "; write what `uname -m` prints"
        yield f"the cpu {quoted(str(platform.cpu))} of the platform {name} is no known architecture{fix}"


def _build_problems(table: StageTable, stage: Stage) -> Iterator[str]:
    builds, cpu = table.builds_for(stage), stage.platform.cpu
    if stage.kind != "build" and stage.needs is None and cpu is not None:
        others = {build.platform.cpu for build in table.builds if build.artifacts}
        if others and others.isdisjoint((cpu, None)):
            yield f"no build is for {cpu}, so the stage {stage.name} gets no artifacts; add one, or `needs`"
    saved_by: dict[str, Stage] = {}
    for build in builds:
        # Builds that share a wildcard, such as dist/*.whl, usually save different files.
        for path in (path for path in build.artifacts if "*" not in path):
            if (first := saved_by.setdefault(path, build)) is not build:
                problem = f"the stage {stage.name} gets {quoted(path)} from {first.name} and {build.name}"
                yield f"{problem}; choose one with `needs`"
