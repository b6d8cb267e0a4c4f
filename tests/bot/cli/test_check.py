import pytest

from tests.pipelines.catalog.repositories import LIST, TABLE, WAIVES, list_of, repository, stagebot, write
from tests.pipelines.worker.job_harness import QUICK_PYTEST


@pytest.mark.parametrize(
    ("contents", "status", "start"),
    [
        (repository(), 0, ""),
        (repository(waives="full:sm89/models SKIP"), 0, f"{WAIVES}:1: note"),
        (repository(waives="gone.py SKIP"), 1, f"{WAIVES}:1: warning"),
        (
            repository(table=TABLE.replace("platform: rtx", "platform: rt")),
            1,
            "test_lists/stages.yml:11: error",
        ),
        ({}, 2, ""),
    ],
)
def test_only_errors_and_warnings_fail_the_check(tmp_path, contents, status, start):
    answer = stagebot(write(tmp_path, contents), "check")
    assert answer.status == status and answer.out.startswith(start)


def test_collect_finds_what_only_pytest_can_tell(tmp_path):
    files = {
        "pytest.ini": QUICK_PYTEST,
        "product.py": "",
        "tests/test_broken.py": "import no_such_module",
        "tests/test_absent.py": "import pytest\npytest.importorskip('no_such_module')",
        "tests/test_sizes.py": """\
            import product, pytest
            @pytest.mark.parametrize("size", range(2))
            def test_size(size): pass
            """,
    }
    entries = [
        "test_attention.py::test_plian",
        "test_attention.py::test_sinks",
        'models -k "w4 or w8 or logits"',
        "models -m nothing",
        "test_broken.py",
        "test_absent.py",
        "test_sizes.py",
    ]
    write(tmp_path, repository(*entries, files=files, waives="test_sizes.py::test_size[2] SKIP"))
    assert stagebot(tmp_path, "check").status == 0
    answer = stagebot(tmp_path, "check", "--collect", "--json")
    assert answer.status == 1
    assert {(one["file"], one["line"]): one["message"].partition(";")[0] for one in answer.json} == {
        (LIST, 4): "pytest finds no 'test_attention.py::test_plian'",
        (LIST, 7): "the options of 'models -m nothing' leave no test",
        (
            LIST,
            8,
        ): "pytest cannot import test_broken.py: ModuleNotFoundError: No module named 'no_such_module'",
        (LIST, 9): "test_absent.py skips itself on this machine, so its tests are not checked",
        (WAIVES, 1): "the waiver matches no test that pytest collects",
        ("tests/test_attention.py", 6): "no stage runs test_attention.py::test_plain",
        ("tests/models/test_moe.py", 3): "no stage runs models/test_moe.py::test_dense",
    }


def test_collect_says_why_pytest_could_not_start(tmp_path):
    write(
        tmp_path, repository(files={"pytest.ini": QUICK_PYTEST, "tests/conftest.py": "import no_such_module"})
    )
    status, _, err = stagebot(tmp_path, "check", "--collect")
    assert status == 2 and "No module named 'no_such_module'" in err


def test_a_misspelt_key_does_not_pass_in_silence(tmp_path):
    table = TABLE.replace("{gpu: B200}", "{gpu: B200, optinal: true, rack: 4}")
    condition = "{terms: {stge: post_merge, rack: 4, supports_int8: true, colour: red}}"
    listed = f"l0:\n- condition: {condition}\n  tests: [models]\n"
    findings = stagebot(
        write(tmp_path, repository(table=table, files={LIST: listed})), "check", "--json"
    ).json
    assert [one["message"].partition("; ")[2] for one in findings] == [
        "did you mean 'optional'?",
        "did you mean 'stage'?",
    ]


def test_a_nul_in_an_entry_is_an_error_with_its_line(tmp_path):
    [finding] = stagebot(write(tmp_path, repository("models", '"a\\0.py"')), "check", "--json").json
    assert (finding["severity"], finding["file"], finding["line"]) == ("error", LIST, 5)


@pytest.mark.parametrize(
    ("name", "whole"),
    [("test_sinks", "test_attention.py::test_sinks"), ("test_moe.py", "models/test_moe.py")],
)
def test_a_waiver_of_a_bare_name_is_given_the_whole_id(tmp_path, name, whole):
    [line] = stagebot(write(tmp_path, repository(waives=f"{name} SKIP")), "check").lines
    assert line.endswith(f"so write {whole!r}")


def test_models_and_trigger_paths_that_match_nothing_are_named(tmp_path):
    table = TABLE.replace('["*llama*"]', '["*llama*", "test_dense"]')
    table = table.replace("shards: 2", "trigger_paths: [tests/, kernels/]")
    table += "multi_gpu_paths: [tests/models/, paralel.py]\n"
    answer = stagebot(write(tmp_path, repository(table=table)), "check")

    assert answer.status == 1
    assert [line.partition(";")[0].removeprefix("test_lists/stages.yml:") for line in answer.lines] == [
        "9: warning: 'kernels/' under trigger_paths matches no file",
        "14: warning: the pattern 'test_dense' of the model llama matches no listed test",
        "15: warning: 'paralel.py' under multi_gpu_paths matches no file",
    ]


def test_collect_uses_each_stages_arguments_and_variables(tmp_path):
    stage = "{name: CPU, platform: cpu, list: l0, args: [--size=3, -k, not slow], env: {FLAVOUR: mild}}"
    conftest = """\
        import os
        def pytest_addoption(parser): parser.addoption("--size")
        def pytest_generate_tests(metafunc):
            metafunc.parametrize("case", [f"{metafunc.config.option.size}-{os.environ['FLAVOUR']}"])
        """
    files = {
        "pytest.ini": QUICK_PYTEST,
        "tests/conftest.py": conftest,
        "tests/test_a.py": "def test_it(case): pass\ndef test_slow(case): pass\n",
        "test_lists/stages.yml": f"version: 1\nplatforms: {{cpu: }}\nstages: [{stage}]\n",
        LIST: list_of("test_a.py"),
        WAIVES: "test_a.py::test_it[3-mild] SKIP",
    }
    (only,) = stagebot(write(tmp_path, files), "check", "--collect", "--json").json
    assert only["message"].startswith("no stage runs test_a.py::test_slow[3-mild]")
