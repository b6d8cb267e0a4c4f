"""The stage table in a Jenkins pipeline. The pipeline here is ours, written in upstream's forms."""

import re

import pytest

from pipelines.catalog.formats.conditions import stage_facts
from pipelines.catalog.formats.stage_table import parse_table
from pipelines.catalog.gpu_names import sm_of
from pipelines.catalog.trtllm.importer import load_upstream_table
from pipelines.catalog.trtllm.leftovers import not_carried_over
from pipelines.catalog.trtllm.stage_table_writer import table_text
from pipelines.errors import InputError
from tests.pipelines.catalog.repositories import MemoryFiles

PIPELINE = r'''
IMAGES = ["x86-64": ["gcc", "12", 1, 2], "docs": "https://example.org/*"]
def buildStageConfigs(name, platform, list, count, gpus, nodes, batch=false) {
    def configs = [:]
    for (int k = 1; k <= count; k++) { configs["${name}-${k}"] = [platform, list, k, count, gpus, nodes] }
    return configs
}
def launch() {
    sh "rm ${glob("**/*.xml")} // all"
    sh """
        echo "A10-InAScript-1": ["a10", "l0_a", 1, 1]
    """
    if (name ==~ /["\[]+\/*/) { echo 'it\'s [' }
    x86TestConfigs = [
        "A10-PyTorch-1": ["a10", "l0_a", 1, 2], // the first
        'A10-PyTorch-2' : [ "a10", "l0_a",
            2, 2, ],
        // "A10-Disabled-1": ["a10", "l0_a", 1, 1],
        /* "A10-Disabled-2": ["a10", "l0_a", 1, 1], */
        "A10-Pybind": ["a10", "pybind", 1, 1],
        "DGX_H100-4_GPUs-CPP-[Post-Merge]-1": ["auto:h100-x4", "l0_h", 1, 1, 4, true],
        "CPU-Generic-1": ["cpu", "l0_cpu", 1, 1],
    ]
    jobs = x86TestConfigs.collectEntries { key, values -> [key, [pod(values[0], "amd64"), { run(key) }]] }
    x86TestConfigs = resize(x86TestConfigs)
    multiNodesSBSAConfigs = [:]
    def count = 3
    multiNodesSBSAConfigs += (1..count).collectEntries { i ->
        ["GB200-8_GPUs-2_Nodes-PyTorch-${i}".toString(), ["gb200", "l0_n", i, count, 8, 2, true, false]]
    }
    multiNodesSBSAConfigs += buildStageConfigs(
        "GB300-12_GPUs-3_Nodes-PyTorch-PerfSanity-Post-Merge", // a comment, too
        "auto:gb300", "l0_p", 2, 12, 3, true
    )
    docBuildConfigs = ["A10-Build_Docs": [spec, { sh "make" }]]
    aarch64SanityCheckConfigs = ["PY312": [IMAGE, "GH200", ARM, false, ""]]
}
'''


def imported(text):
    return load_upstream_table(MemoryFiles({"jenkins/L0_Test.groovy": text}))


def test_the_live_stages_are_found_among_the_other_code():
    table, findings = imported(PIPELINE)
    assert findings == []
    assert [(s.shard_name(s.shards), s.list, s.platform.sm, s.gpus, s.nodes) for s in table.stages] == [
        ("A10-PyTorch-2", "l0_a", 86, 1, 1),
        ("A10-Pybind", "pybind", 86, 1, 1),
        ("DGX_H100-4_GPUs-CPP-[Post-Merge]-1", "l0_h", 90, 4, 1),
        ("CPU-Generic-1", "l0_cpu", None, 0, 1),
        ("GB200-8_GPUs-2_Nodes-PyTorch-3", "l0_n", 100, 8, 2),
        ("GB300-12_GPUs-3_Nodes-PyTorch-PerfSanity-Post-Merge-2", "l0_p", 103, 12, 3),
        ("GH200-PackageSanityCheck-PY312", "l0_sanity_check", 90, 1, 1),
    ]


def test_the_written_table_reads_back_as_the_same():
    table, _ = imported(PIPELINE)
    assert parse_table(table_text(table), "stages.yml") == table


@pytest.mark.parametrize(
    "definition",
    [
        '"B-1": ["b", "l0_b", 1, splits()],',
        '"B-${flavour}-1": ["b", "l0_b", 1, 1],',
        '"B-1": rowFor("b"),',
        '"B-1": ["b", "l0_b"],',
        '"B-1": ["b", "l0_b", 1, 1] "C-1": ["b", "l0_b", 1, 1],',
        '"B 1": ["b", "l0_b", 1, 1],',
        "]; x86TestConfigs += fromElsewhere(); other = [",
        ']; x += buildStageConfigs("B", "b", "l0_b", env.COUNT, 8, 2); other = [',
        ']; x += (1..unknown).collectEntries { ["B-${it}": ["b", "l0_b", it, 2]] }; other = [',
        ']; x += (1..999999999).collectEntries { ["B-${it}": ["b", "l0_b", it, 2]] }; other = [',
        ']; for (int k = 1; k <= 2; k++) { x["B-${k}"] = ["b", "l0_b", k, 2] }; other = [',
        ']; n = 2; def add(n) { x += buildStageConfigs("B", "b", "l0_b", n, 8, 2) }; other = [',
        ']; other.n = 2; x += buildStageConfigs("B", "b", "l0_b", n, 8, 2); other = [',
        ']; for (k in ks) { x[key] = ["b", "l0_b", k, 2] }; other = [',
    ],
)
def test_a_definition_that_cannot_be_understood_is_a_warning_with_its_line(definition):
    table, [finding] = imported(f'x86TestConfigs = [\n"A10-1": ["a", "l0_a", 1, 1],\n{definition}\n]')
    assert [stage.name for stage in table.stages] == ["A10"]
    assert (finding.severity, finding.source.line) == ("warning", 3)


def test_maps_and_the_helper_may_be_members_of_an_object():
    table, findings = imported("""
        state.SBSATestConfigs = ["CPU-arm-1": ["cpu", "l0_cpu", 1, 1]] + ["GR100-1": ["gr", "other", 1, 1]]
        state.SBSATestConfigs = state.lib.resize(state.SBSATestConfigs)
        multiNodesSBSAConfigs += lib.buildStageConfigs("GB200-8_GPUs", "gb", "l0_n", 2, 8, 2)
        state.x86SanityCheckConfigs = ["PY312": [state.IMAGE, "A10"]]
    """)
    assert findings == []
    assert [(stage.name, stage.platform.facts["cpu"], stage.platform.sm) for stage in table.stages] == [
        ("CPU-arm", "aarch64", None),
        ("GR100", "aarch64", 107),
        ("GB200-8_GPUs", "aarch64", 100),
        ("A10-PackageSanityCheck-PY312", "x86_64", 86),
    ]


def test_a_disabled_shard_does_not_appear():
    rows = '"A10-1": ["a", "l0_a", 1, 3],\n// "A10-2": ["a", "l0_a", 2, 3],\n"A10-3": ["a", "l0_a", 3, 3]'
    table, [finding] = imported(f"configs = [{rows}]")
    assert [shard for stage in table.stages for shard in stage.shard_names] == ["A10-1", "A10-3"]
    assert "only 2 of the 3 shards" in finding.message


def test_a_pipeline_without_stages_is_refused():
    with pytest.raises(InputError, match="no stage definition"):
        imported("echo 'hello'")


def test_gpus_are_known_by_whole_words():
    names = [
        "A10",
        "A100X",
        "DGX_B200",
        "B200_PCIe",
        "GB10",
        "H20-3e",
        "RTX_PRO_6000_Blackwell",
        "H1000",
        "CPU",
    ]
    assert [sm_of(name) for name in names] == [86, 80, 100, 100, 121, 90, 120, None, None]


def test_shards_of_a_cycle_of_builds_keep_their_names():
    table, findings = imported(
        'x += buildStageConfigs("GB300-Post-Merge-{split}_of_8", "p", "l0_p", 2, 4, 1)'
    )
    assert [stage.shard_names for stage in table.stages] == [(f"GB300-Post-Merge-{k}_of_8",) for k in (1, 2)]
    assert findings == []


def test_a_stage_gets_the_options_that_the_pipeline_gives_its_name():
    names = ["CPU-Generic", "A10-PyTorch-Ray", "A10-PyTorch-Perf", "A10-PyTorch-PerfSanity"]
    rows = ", ".join(f'"{name}-1": ["a", "l0_a", 1, 1]' for name in names)
    table, _ = imported(f"c = [{rows}]")
    on_gpu = "--unittest-markexpr=not cpu_only"
    assert [stage.args for stage in table.stages] == [
        ("--unittest-markexpr=cpu_only",),
        ("--run-ray", on_gpu),
        ("--perf", on_gpu),
        (on_gpu,),
    ]


def test_x86_and_arm_never_share_a_platform_or_a_label():
    table, _ = imported("""
        SBSATestConfigs = ["CPU-Generic-B-1": ["cpu", "l0_cpu", 1, 1], "GH200-1": ["gh200", "l0_g", 1, 1]]
        others = ["CPU-Generic-x86-1": ["cpu", "l0_cpu", 1, 1], "CPU-Generic-arm-1": ["cpu", "l0_cpu", 1, 1]]
    """)
    assert [(stage.platform.name, stage.platform.label, stage.platform.cpu) for stage in table.stages] == [
        ("cpu-aarch64", "cpu-aarch64", "aarch64"),
        ("gh200", "gh200", "aarch64"),
        ("cpu", "cpu", "x86_64"),
        ("cpu-aarch64", "cpu-aarch64", "aarch64"),
    ]


def test_pods_and_a_slurm_cluster_never_share_a_platform():
    table, _ = imported("""
        x86SlurmTestConfigs = ["L4-A-1": ["auto:l4", "l0_a", 1, 1], "T4-A-1": ["auto:t4", "l0_a", 1, 1]]
        x86TestConfigs = ["L4-B-1": ["l4", "l0_a", 1, 1]]
    """)
    platforms = [(stage.platform.name, stage.platform.label) for stage in table.stages]
    assert platforms == [("l4-slurm", "l4"), ("t4", "t4"), ("l4", "l4")]


def test_a_package_check_gets_the_label_that_the_pipeline_gives_its_gpu():
    table, _ = imported("""
        x86SanityCheckConfigs = ["A": [IMAGE, "L4"], "B": [IMAGE, "T4"]]
        if (row[1] == "L4") { gpu_type = "small-ada" }
        if (row[1] == "T4") { gpu_type = chosen }
    """)
    assert [stage.platform.label for stage in table.stages] == ["small-ada", "t4"]


def test_a_verl_stage_matches_only_the_blocks_of_its_backend():
    table, _ = imported('c = ["L4-Verl-1": ["l4", "l0_a", 1, 1]]')
    assert stage_facts(table.stages[0])["backend"] == ("verl",)
    assert table.stages[0].backend is None


def test_what_is_not_carried_over_is_named_even_in_the_pipelines_parts():
    part = """
        def getPytestBaseCommandLine(String root, List<String> more = []) {
            return [" WEIGHTS=${root}/weights SEED=1", "pytest", "--timeout=5", "--lock-clocks", "--run-ray"]
        }
        images = ["Slim": [name: "Slim-Sanity-Test", arch: "amd64"]]
        environment { OFFLINE = 1; MIRROR = "a=b" }
        sh "python3 scripts/check_test_list.py"
        x86TestConfigs = ["L4-Perf-1": ["l4-quiet", "l0_l4", 1, 1]]
        def lint = "CPU-Lint"
        lintConfigs = [(lint): [spec, { sh "lint" }]]
        x86SlurmTestConfigs = ["L4-Ray-ModelExpress-1": ["auto:l4", "l0_l4", 1, 1]]
    """
    files = MemoryFiles(
        {
            "jenkins/L0_Test.groovy": PIPELINE,
            "jenkins/pipelines/test/More.groovy": part,
            "tests/integration/defs/agg_unit_mem_df.csv": "gpu\n",
        }
    )
    table, _ = load_upstream_table(files)
    leftovers = not_carried_over(files, table)
    assert [names for text in leftovers for names in re.findall(r"\((.*)\)\.$", text)] == [
        "A10-Build_Docs, CPU-Lint",
        "Slim-Sanity-Test",
        "OFFLINE, MIRROR",
        "WEIGHTS, SEED",
        "--lock-clocks",
        "gb200, gb300, l4",
        "L4-Perf",
        "L4-Ray-ModelExpress",
        "L4-Ray-ModelExpress",
        "GB200-8_GPUs-2_Nodes-PyTorch, GB300-12_GPUs-3_Nodes-PyTorch-PerfSanity-Post-Merge",
        "GH200-PackageSanityCheck-PY312",
    ]
    assert "check_test_list.py" in leftovers[-2]
    assert "xdist" in leftovers[-1]
    assert parse_table(table_text(table, [*leftovers, "a\u2028stages: []\x07"]), "stages.yml") == table
