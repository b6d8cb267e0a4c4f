"""The defaults that a stage's name implies, by TensorRT-LLM's naming conventions."""

import re

from pipelines.catalog.model import Platform, Stage

NAME = re.compile(r"[-+\w\[\]]{1,200}", re.ASCII)
NAME_RULE = "a stage's name has at most 200 letters, digits and `-+_[]`"
MAX_SHARDS = 1000

BACKENDS = ("PyTorch", "TensorRT", "CPP", "Triton", "FMHA", "AutoDeploy")


def has_tag(name: str, tag: str) -> bool:
    """Return whether the tag is one of the name's dash-separated words, after the first."""
    return f"-{tag}-" in f"{name}-"


def gpu_word(name: str) -> str:
    """Return the name's first word, such as `H100`. `--gpu-type` and waiver scopes refer to it."""
    return name.partition("-")[0]


def runs_on_demand(name: str, *, post_merge: bool) -> bool:
    return has_tag(name, "OnDemand") or (post_merge and "PerfSanity" in name)


def implied_stage(name: str, platform: Platform) -> Stage:
    """Return a stage with only the settings that its name and platform imply."""
    post_merge = "Post-Merge" in name
    return Stage(
        name=name,
        platform=platform,
        gpus=_count(name, "GPUs") or int(platform.gpu is not None or platform.sm is not None),
        nodes=_count(name, "Nodes") or 1,
        post_merge=post_merge,
        on_demand=runs_on_demand(name, post_merge=post_merge),
        backend=next((backend.lower() for backend in BACKENDS if has_tag(name, backend)), None),
    )


def _count(name: str, unit: str) -> int | None:
    found = re.search(rf"(?<!\d)(\d{{1,4}})_{unit}", name)
    return int(found[1]) if found else None
