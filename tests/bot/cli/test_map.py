import subprocess
import sys

import pytest

from tests.pipelines.catalog.repositories import LIST, TABLE, list_of, repository, stagebot, write

EVERYWHERE = ["DGX_B200-PyTorch-Post-Merge-1", "H100-PyTorch-1", "H100-PyTorch-2", "RTX5090-PyTorch-1"]


@pytest.fixture
def root(tmp_path):
    entries = ["test_attention.py ISOLATION, TIMEOUT (90)", 'models -k "w4"']
    waives = "full:sm120/test_attention.py::test_sinks SKIP (bug) expires=2020-01-01\n"
    return write(tmp_path, repository(*entries, waives=waives))


@pytest.mark.parametrize(
    "pattern",
    ["ATTENTION py", "test_plain", "test_attention.py::test_sinks[full]", "tests/test_attention.py"],
)
def test_a_test_maps_to_every_shard_of_its_stages(root, pattern):
    assert stagebot(root, "map", "--tests", pattern) == (0, "\n".join(EVERYWHERE) + "\n", "")


def test_a_test_may_be_copied_with_its_full_path_or_another_entrys_markers(root):
    for pattern in (
        f"{root}/tests/test_attention.py::test_plain",
        "test_attention.py::test_plain TIMEOUT (5)",
    ):
        assert stagebot(root, "map", "--tests", pattern) == (0, "\n".join(EVERYWHERE) + "\n", "")


def test_a_marker_is_found_as_upstream_finds_it_but_gets_no_command(root):
    answer = stagebot(root, "map", "--tests", "timeout")
    assert answer.lines == EVERYWHERE and "only in its TIMEOUT or ISOLATION" in answer.err
    assert stagebot(root, "map", "--tests", "timeout", "--command").out == ""


def test_a_generic_stage_gets_no_other_backends_entries(tmp_path):
    table = TABLE.replace("stages:\n", "stages:\n  - {name: CPU-Generic, platform: cpu, list: l0}\n")
    blocks = (
        f"- {{condition: {{terms: {{backend: {one}}}}}, tests: [{one}]}}\n" for one in ("generic", "cpp")
    )
    write(tmp_path, repository(table=table, files={LIST: "l0:\n" + "".join(blocks)}))
    assert stagebot(tmp_path, "map", "--stages", "CPU-Generic").lines == ["generic"]


def test_a_stage_maps_to_its_entries_with_their_markers(root):
    for name in ("H100-PyTorch-2", "H100-PyTorch", "H100-*"):
        lines = stagebot(root, "map", "--stages", name).lines
        assert lines == ['models -k "w4"', "test_attention.py ISOLATION, TIMEOUT (90)"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tests.txt", "\ufeff# test_gone\r\n\r\ntest_plain # why\r\n"),
        (
            "tests.yml",
            "l0:\n- condition: {wildcards: {gpu: ['*x*']}}\n  tests:\n  - test_plain TIMEOUT (5)\n",
        ),
    ],
)
def test_patterns_can_come_from_a_file(root, name, text):
    (root / name).write_text(text)
    answer = stagebot(root, "map", "--test-list", str(root / name))
    assert (answer.lines, answer.err) == (EVERYWHERE, "")


def test_doubt_goes_to_standard_error(root):
    answer = stagebot(root, "map", "--tests", "models/test_moe.py::test_dense", "--sm", "sm120")
    assert answer.lines == ["RTX5090-PyTorch-1"]
    assert 'but -k "w4" may leave the test out' in answer.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--tests", "test_snks"], "matches: test_snks\n  did you mean: test_sinks\n"),
        (["--tests", "test_plain", "--sm", "80"], "without --sm 80, it runs in H100-PyTorch-1 to -2"),
        (["--tests", "test_plain", "--model", "llama"], "no stage runs a test that matches"),
        (["--stages", "H100-Pytorch-1"], "unknown stage: H100-Pytorch-1\n  did you mean: H100-PyTorch-1\n"),
        (["--stages", "CPU-Build"], "no tests mapped to: CPU-Build\n"),
    ],
)
def test_no_match_says_so_and_succeeds_as_upstream_does(root, arguments, words):
    status, out, err = stagebot(root, "map", *arguments)
    assert (status, out) == (0, "") and words in err


def test_explain_gives_the_line_the_platform_and_the_waiver(root):
    assert stagebot(root, "map", "--tests", "test_sinks[window]", "--sm", "120", "--explain").lines == [
        "RTX5090-PyTorch-1 (platform rtx, sm120, 1 GPU, pre-merge)",
        f"  {LIST}:4: test_attention.py ISOLATION, TIMEOUT (90)",
        "    matches: test_sinks[window]",
        "    holds: test_attention.py::test_sinks[window]",
        "    waived: test_lists/waives.txt:1: full:sm120/test_attention.py::test_sinks SKIP (bug) "
        "expires=2020-01-01  [overdue since 2020-01-01]",
    ]
    assert "waived" not in stagebot(root, "map", "--tests", "test_plain", "--explain").out


def test_json_has_one_object_for_each_hit(root):
    [hit] = stagebot(root, "map", "--model", "llama", "--sm", "100", "--json").json
    assert (hit["stage"], hit["post_merge"], hit["line"]) == ("DGX_B200-PyTorch-Post-Merge", True, 5)
    assert hit["tests"] == ["models/test_accuracy.py::test_logits[llama_8b]"]


@pytest.mark.parametrize(
    ("waives", "stages"),
    [
        ("", "H100-All-1, RTX5090-PyTorch-1"),
        ("full:H100-All/models/test_moe.py::test_dense SKIP", "H100-All-1, H100-Moe-1, RTX5090-PyTorch-1"),
        ("full:sm120/* SKIP", "H100-All-1"),
    ],
)
def test_the_command_has_the_fewest_stages_that_run_the_tests_on_each_sm(tmp_path, waives, stages):
    rows = "".join(f"  - {{name: H100-{name}, platform: h100, list: {name}}}\n" for name in ("Moe", "All"))
    table = TABLE.replace("  - {name: DGX_B200-PyTorch-Post-Merge, platform: b200, list: l0}\n", rows)
    lists = {
        "test_lists/test-db/moe.yml": list_of("models/test_moe.py", name="Moe"),
        "test_lists/test-db/all.yml": list_of("models", "test_attention.py", name="All"),
    }
    write(tmp_path, repository("test_attention.py", table=table, files=lists, waives=waives))
    answer = stagebot(tmp_path, "map", "--tests", "test_moe.py", "test_plain", "--command")
    assert answer.lines == [f'/bot run --stage-list "{stages}"']


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give one of"),
        (["--tests", " "], "empty pattern"),
        (["--stages", ""], "--stages is empty"),
        (["--tests", "a", "--stages", "b"], "not allowed with"),
        (["--test-list", "no such file"], "No such file"),
        (["--model", "lama"], "did you mean 'llama'"),
        (["--tests", "a", "--sm", "hopper"], "is not an SM"),
    ],
)
def test_a_wrong_call_exits_2(root, arguments, words):
    status, _, err = stagebot(root, "map", *arguments)
    assert status == 2 and words in err


def test_an_answer_from_a_broken_list_is_not_passed_off_as_whole(tmp_path):
    answer = stagebot(write(tmp_path, repository("models", "a.py -k")), "map", "--stages", "H100-PyTorch")
    assert (answer.status, answer.lines) == (2, ["models"]) and f"{LIST}:5: error" in answer.err


def test_a_folder_without_a_table_is_named(tmp_path):
    status, _, err = stagebot(tmp_path, "map", "--tests", "a")
    assert status == 2 and "test_lists/stages.yml" in err


def test_map_check_and_import_load_neither_the_web_stack_nor_the_database(root):
    script = """
import sys
from bot.cli.main import main
statuses = [main(["map", "--tests", "test_plain", "--explain"])]
statuses += [main(["check"]), main(["import"])]
heavy = {"fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "github", "requests"}
print(statuses, sorted(heavy & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=root / "tests", capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[0, 1, 2] []"
