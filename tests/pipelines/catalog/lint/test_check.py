from datetime import date

import pytest

from pipelines.catalog.lint.check import check
from tests.pipelines.catalog.repositories import (
    LIST,
    TABLE,
    list_of,
    open_catalog,
    repository,
    stagebot,
    write,
)


def findings(contents):
    return [str(finding) for finding in check(*open_catalog(contents), today=date(2027, 1, 1))]


def test_a_sound_catalog_has_no_findings():
    waives = """\
        full:sm120/test_attention.py::test_sinks[window] SKIP (bug) expires=2027-01-01
        full:sm100-sm121/models/test_moe.py::test_w4a8* XFAIL (bug)
        full:H100/model:llama/* SKIP (bug)
        """
    assert findings(repository(waives=waives)) == []


def test_an_unreadable_list_is_not_blamed_on_its_stages_or_on_the_waivers():
    contents = repository(waives="test_attention.py::test_sinks[window] SKIP (bug)\n")
    path = next(path for path in contents if "/test-db/" in path)
    (only,) = findings(contents | {path: "version: 0.0.1\nl0_test:\n\t- tests: []\n"})
    assert only.startswith(f"{path}:3: error:")


def test_a_waiver_that_matches_nothing_and_a_mistyped_sm_are_named_with_their_fixes():
    waives = "test_attention.py::test_sink SKIP (bug)\nfull:sm_120/test_attention.py SKIP (bug)\n"
    nothing, scope = findings(repository(waives=waives))
    assert nothing.startswith("test_lists/waives.txt:1: warning: the waiver matches no listed test")
    assert nothing.endswith("did you mean 'test_attention.py::test_sinks'?")
    assert scope.startswith("test_lists/waives.txt:2: warning: unknown scope 'sm_120'")
    assert scope.endswith("write full:sm120/")


@pytest.mark.parametrize(
    ("line", "severity", "words"),
    [
        (
            "test_attention.py::test_sinks[windw] SKIP",
            "warning",
            "mean 'test_attention.py::test_sinks[window]'",
        ),
        ("models/test_mo.py SKIP", "warning", "did you mean 'models/test_moe.py'"),
        ("tests/models SKIP", "warning", "write 'models'"),
        ("*fp4* SKIP", "warning", "matches no listed test"),
        ("model:llama/test_attention.py SKIP", "warning", "no listed test of the model llama"),
        ("model:lama/* SKIP", "warning", "did you mean 'llama'"),
        ("full:H1OO/models SKIP", "warning", "did you mean 'H100'"),
        ("full:H100-PyTorch-3/models SKIP", "warning", "unknown scope"),
        ("full:sm100+/models SKIP", "warning", "write full:sm100-sm121/"),
        ("full:sm12/models SKIP", "warning", "no GPU has it"),
        ("full:sm89/models SKIP", "note", "no stage runs on sm89"),
        ("full:B200/models SKIP", "note", "full:sm100/ would cover"),
        ("models SKIP (x) owner=@maintainer expires=2026-12-31", "warning", "2026-12-31 (owner @maintainer)"),
        ("models SKIP (x)\nmodels XFAIL (y)", "warning", "duplicate of line 2"),
    ],
)
def test_a_doubtful_waiver_is_found(line, severity, words):
    [found] = findings(repository(waives=line))
    assert found.startswith(f"test_lists/waives.txt:1: {severity}: ") and words in found


def test_a_waiver_that_covers_more_than_upstreams_would_is_noted():
    [found] = findings(repository("test_attention.py::test_plain", waives="test_attention.py SKIP"))
    assert "note: the waiver matches more than upstream" in found


def test_an_unknown_list_is_an_error():
    [found] = findings(repository(table=TABLE.replace("rtx, list: l0", "rtx, list: l0x")))
    assert found.startswith("test_lists/stages.yml:11: error: ") and "did you mean 'l0'" in found


def test_a_list_that_could_not_be_read_is_not_taken_for_a_mistyped_one():
    (only,) = findings(repository(files={LIST: "l0: ["}))
    assert only.startswith(LIST) and "not valid YAML" in only


def test_empty_stages_dead_entries_and_waivers_outside_their_tests_stages_are_warnings():
    blocks = """\
        l0:
        - condition: {terms: {stage: pre_merge}}
          tests: [models]
        - condition: {ranges: {system_gpu_count: {gte: 8}}}
          tests: [test_attention.py]
        """
    empty, dead, outside = findings(repository(files={LIST: blocks}, waives="full:sm100/models SKIP"))
    assert ":10: warning: the stage DGX_B200-PyTorch-Post-Merge is empty" in empty and "post_merge" in empty
    assert ":5: warning: 'test_attention.py' runs in no stage" in dead
    assert "only outside its scope, in H100-PyTorch" in outside


def test_an_entry_whose_file_is_missing_is_a_warning():
    [found] = findings(repository("models/test_mo.py::test_dense"))
    assert found.startswith(f"{LIST}:4: warning: there is no") and "mean 'models/test_moe.py'" in found


def test_a_platform_whose_sm_is_not_its_gpus_is_a_warning():
    [found] = findings(repository(table=TABLE.replace("sm: 90", "sm: 80")))
    assert "says sm 80, but H100 is 90" in found


def test_input_rules_that_match_nothing_are_listed():
    rules = """\
inputs:
  - {paths: ["*.md", tests/], affects: []}
  - {paths: [gone/], affects: [models/]}
  - {paths: [src/moe.py], affects: ["**/test_mixture.py"]}
"""
    files = dict.fromkeys(["README.md", "setup.py", "src/moe.py", "src/core.py"], "")
    no_paths, no_tests = findings(repository(table=TABLE + rules, files=files))
    assert ":17: warning: the rule's paths match no file" in no_paths
    assert ":18: warning: the rule's affects match no file" in no_tests


def test_upstreams_qa_lists_keep_a_waiver_from_being_unmatched():
    folder = "tests/integration/test_lists"
    contents = {
        "test_lists/stages.yml": TABLE,
        "tests/a.py": "",
        f"{folder}/test-db/l0.yml": list_of("a.py"),
        f"{folder}/qa/nightly.txt": "b.py::test_b TIMEOUT (5)\n",
        f"{folder}/waives.txt": "b.py::test_b SKIP\nc.py SKIP\n",
    }
    [found] = findings(contents)
    assert found.startswith(f"{folder}/waives.txt:2: warning")


def test_only_the_test_files_that_waivers_point_into_are_read():
    catalog, files = open_catalog(repository(waives="models/test_moe.py::test_dense SKIP"))
    check(catalog, files, today=date(2027, 1, 1))
    assert [path for path in files.reads if path.endswith(".py")] == ["tests/models/test_moe.py"]


def test_a_waiver_file_that_is_not_read_is_named(tmp_path):
    contents = repository(waives="test_attention.py SKIP (why)\n")
    assert stagebot(write(tmp_path / "ours", contents), "check").status == 0

    contents[f"tests/integration/{LIST}"] = contents.pop(LIST)
    answer = stagebot(write(tmp_path / "upstreams", contents), "check")
    assert answer.status == 1
    assert answer.lines == [
        "test_lists/waives.txt:1: warning: this file is not read while the lists are in "
        "tests/integration/test_lists/test-db/; move its lines to tests/integration/test_lists/waives.txt"
    ]
