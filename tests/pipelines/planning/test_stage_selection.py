"""Upstream's rules for choosing stages, beyond what the conversations show."""

import random

import pytest

from pipelines.catalog.model import Platform, Stage, StageTable
from pipelines.planning.stage_selection import EmptySelection, Selection, post_merge_stages, select

GPU = Platform(name="gpu", sm=90)
RARE = Platform(name="rare", sm=100, optional=True)


def stage(name, platform=GPU, **fields):
    gpus = 4 if "4_GPUs" in name else 1
    return Stage(
        name=name, platform=platform, list="l0", gpus=gpus, post_merge="Post-Merge" in name, **fields
    )


TABLE = StageTable(
    platforms={"gpu": GPU, "rare": RARE},
    stages=(
        Stage(name="X-Build", kind="build", platform=GPU, run="make", numbered=False),
        stage("A10-PyTorch", backend="pytorch", shards=3),
        stage("A10-Pybind"),
        stage("A10-OnDemand-Soak", on_demand=True),
        stage("A10-[Post-Merge]"),
        stage("A10-PerfSanity-Post-Merge-2_of_3", on_demand=True),
        stage("DGX-4_GPUs"),
        stage("DGX-4_GPUs-DeepSeek", trigger_paths=("models/deepseek*",)),
        stage("DGX-4_GPUs-Post-Merge"),
        stage("B200-PyTorch", RARE, backend="pytorch"),
    ),
)
USUAL = ["X-Build", "A10-PyTorch", "A10-Pybind"]


def names(changed=(), **flags):
    return [name for choice in select(TABLE, Selection(**flags), changed=changed) for name in choice.names]


def test_a_trigger_path_adds_its_stage():
    assert names(["models/deepseek_v3.py"]) == [*USUAL, "DGX-4_GPUs-DeepSeek"]


def test_disabling_multi_gpu_removes_only_the_pre_merge_ones():
    assert names(post_merge=True, disable_multi_gpu=True) == [
        *USUAL,
        "A10-[Post-Merge]",
        "DGX-4_GPUs-Post-Merge",
    ]


def test_a_stage_list_discards_the_other_flags_and_extra_stages_add_to_it():
    chosen = names(stage_list=("A10-OnDemand-*",), extra_stages=("A10-PyTorch-2",), only_multi_gpu=True)
    assert chosen == ["X-Build", "A10-PyTorch-2", "A10-OnDemand-Soak"]


def test_brackets_are_literal():
    assert names(stage_list=("A10-[Post-Merge]-1",)) == ["X-Build", "A10-[Post-Merge]"]


@pytest.mark.parametrize("backend", ["cpp", "tensorrt", "triton", "fmha", "autodeploy"])
def test_every_upstream_backend_is_valid_and_keeps_stages_that_name_none(backend):
    assert names(backends=(backend,)) == ["X-Build", "A10-Pybind"]


def test_perf_sanity_runs_after_a_merge_in_its_turn():
    turns = [
        turn
        for turn in range(1, 7)
        if "A10-PerfSanity-Post-Merge-2_of_3" in post_merge_stages(TABLE, number=turn)
    ]
    assert turns == [2, 5]
    assert {"A10-OnDemand-Soak", "B200-PyTorch"}.isdisjoint(post_merge_stages(TABLE, number=1))


def test_no_flags_lose_the_build_and_no_full_run_loses_a_usual_stage():
    draw = random.Random(0)
    adding = {"add_multi_gpu": True, "post_merge": True, "extra_stages": ("B200*",)}
    limiting = {"only_multi_gpu": True, "disable_multi_gpu": True, "skip_test": True, "gpu_types": ("DGX",)}
    for _ in range(200):
        flags = dict(draw.sample(sorted(adding.items()), draw.randint(0, 3)))
        assert set(USUAL) <= set(names(**flags))
        flags |= dict(draw.sample(sorted(limiting.items()), draw.randint(1, 4)))
        try:
            chosen = names(**flags)
        except EmptySelection:
            continue
        assert "X-Build" in chosen
        assert ("B200-PyTorch" in chosen) == ("extra_stages" in flags)


def builds_selected(cpu, *build_cpus, needs=None):
    def platform(name):
        return Platform(name=str(name), facts={"cpu": name} if name else {})

    builds = [Stage(name=f"B-{one}", kind="build", platform=platform(one), run="make") for one in build_cpus]
    table = StageTable(platforms={}, stages=(*builds, stage("T", platform(cpu), needs=needs)))
    return [choice.stage.platform.cpu for choice in select(table, Selection(stage_list=("T",)))[:-1]]


@pytest.mark.parametrize(
    ("cpu", "built_for", "expected"),
    [
        ("x86_64", ("amd64", "aarch64"), ["x86_64"]),
        ("arm64", ("x86_64", "aarch64"), ["aarch64"]),
        (None, (None, "x86_64", "aarch64"), [None, "x86_64"]),
        ("aarch64", (None, "aarch64"), ["aarch64"]),
        ("aarch64", (None,), [None]),
        (None, ("aarch64",), ["aarch64"]),
        ("aarch64", ("x86_64",), []),
    ],
)
def test_a_stage_brings_only_the_builds_of_its_architecture(cpu, built_for, expected):
    assert builds_selected(cpu, *built_for) == expected


def test_needs_names_the_builds_whatever_their_architecture():
    assert builds_selected("x86_64", "x86_64", "aarch64", needs=("B-aarch64",)) == ["aarch64"]
    assert builds_selected("x86_64", "x86_64", needs=()) == []
