"""The commands on a TensorRT-LLM checkout: a sample of its real files where there is one, and one of ours."""

import shutil
from pathlib import Path

import pytest

from tests.pipelines.catalog.repositories import list_of, stagebot, write
from tests.pipelines.catalog.trtllm.test_importer import PIPELINE

SAMPLE = Path(__file__).parents[4] / "shared" / "upstream-sample"
needs_sample = pytest.mark.skipif(
    not SAMPLE.is_dir(), reason="TensorRT-LLM's files are not part of this project"
)

ENTRY_COUNTS = {
    "A100X-PyTorch": 7,
    "A100X-Triton-Post-Merge": 22,
    "A100X-FMHA-Post-Merge": 1,
    "RTX5090-PyTorch": 5,
    "B300-PyTorch": 6,
    "DGX_B200-4_GPUs-PyTorch": 40,
    "DGX_B200-4_GPUs-PyTorch-Ray": 9,
    "DGX_B200-8_GPUs-PyTorch": 8,
    "DGX_B200-4_GPUs-PyTorch-Post-Merge": 52,
    "GB200-8_GPUs-2_Nodes-PyTorch-Post-Merge": 9,
}


@needs_sample
def test_each_live_stage_has_its_entries_and_no_other_stage_appears():
    assert {
        name: len(stagebot(SAMPLE, "map", "--stages", f"{name}-1").lines) for name in ENTRY_COUNTS
    } == ENTRY_COUNTS
    shards = stagebot(SAMPLE, "map", "--tests", "test").lines
    assert len(shards) == 20 and {shard.rpartition("-")[0] for shard in shards} == set(ENTRY_COUNTS)


@needs_sample
def test_every_waiver_parses_and_nothing_is_an_error():
    answer = stagebot(SAMPLE, "waivers", "--json")
    assert (len(answer.json), answer.err) == (85, "")
    findings = stagebot(SAMPLE, "check", "--json").json
    assert not [one for one in findings if one["severity"] == "error"]
    dead = [one for one in findings if "runs in no stage: " in one["message"] and "sanity" not in one["file"]]
    assert len(dead) == 36


@needs_sample
def test_a_folder_entry_holds_a_file_that_is_not_in_the_checkout():
    assert stagebot(SAMPLE, "map", "--tests", "unittest/_torch/attention/test_x.py").lines == [
        "B300-PyTorch-1"
    ]


@needs_sample
def test_package_sanity_stages_get_the_blocks_of_their_processor(tmp_path):
    root = shutil.copytree(SAMPLE, tmp_path / "checkout", copy_function=shutil.copyfile)
    maps = 'x86SanityCheckConfigs = ["A": [I, "B200_PCIe"]]\naarch64SanityCheckConfigs = ["A": [I, "GH200"]]'
    (root / "jenkins/L0_Test.groovy").write_text(maps)
    stages = ["B200_PCIe-PackageSanityCheck-A", "GH200-PackageSanityCheck-A"]
    assert [len(stagebot(root, "map", "--stages", stage).lines) for stage in stages] == [23, 20]


@pytest.fixture(params=["ours", pytest.param("sample", marks=needs_sample)])
def checkout(request, tmp_path):
    if request.param == "sample":
        files = (path for path in SAMPLE.rglob("*") if path.is_file())
        return write(tmp_path, {path.relative_to(SAMPLE): path.read_bytes() for path in files})
    contents = {
        "jenkins/L0_Test.groovy": PIPELINE,
        "tests/integration/test_lists/test-db/l0_a.yml": list_of("unittest/llmapi", name="l0_a"),
        "tests/integration/test_lists/waives.txt": "full:A10/unittest/llmapi/test_llm.py SKIP (bug)\n",
        "tests/unittest/llmapi/test_llm.py": "def test_stream(): pass\n",
    }
    return write(tmp_path, contents)


def test_import_followed_by_map_gives_the_same_answers(checkout):
    questions = [["map", "--stages", "*", "--json"], ["map", "--tests", "test_llm"], ["waivers", "--json"]]
    before = [stagebot(checkout, *question) for question in questions]
    assert all(answer.status == 0 and len(answer.lines) > 1 for answer in before)
    assert stagebot(checkout, "import").status == 0
    (checkout / "jenkins/L0_Test.groovy").unlink()
    assert [stagebot(checkout, *question) for question in questions] == before


def test_import_replaces_a_table_only_when_told_to(tmp_path):
    write(tmp_path, {"jenkins/L0_Test.groovy": PIPELINE, "test_lists/stages.yml": "mine"})
    assert stagebot(tmp_path, "import").status == 2
    printed = stagebot(tmp_path, "import", "--output", "-").out
    assert (tmp_path / "test_lists/stages.yml").read_text() == "mine"
    assert stagebot(tmp_path, "import", "--force").status == 0
    assert (tmp_path / "test_lists/stages.yml").read_text() == printed


def test_import_says_what_it_left_out_and_keeps_that_in_the_table(tmp_path):
    answer = stagebot(write(tmp_path, {"jenkins/L0_Test.groovy": PIPELINE}), "import", "--output", "-")
    assert "(A10-Build_Docs)" in answer.err
    assert answer.out.startswith("# Not carried over") and "(A10-Build_Docs)" in answer.out
