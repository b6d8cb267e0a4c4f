"""`stagebot init` on repositories as teams have them: what it writes, and what it says."""

import json
import os
import sys
import venv

import pytest

from bot.cli.common.working_tree import DiskFiles, open_catalog
from bot.cli.init.ignored_files import MAX_DATA_BYTES
from bot.cli.main import main
from tests.fakes.gpus import B200, H100, FakeGpus
from tests.pipelines.worker.job_harness import QUICK_PYTEST, git, write

PASSES = "def test_it():\n    pass\n"


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    return FakeGpus(tmp_path / "bin", monkeypatch)


@pytest.fixture
def root(tmp_path, monkeypatch, gpus):
    folder = tmp_path / "a project"
    write(folder, {"pytest.ini": QUICK_PYTEST})
    git(folder, "init", "--quiet")
    monkeypatch.chdir(folder)
    return folder


def init(root, *words):
    assert main(["init", "--python", sys.executable, *words]) == 0
    return open_catalog(DiskFiles(root))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_it_adds_three_files_that_pass_check_and_touches_no_other(root, capsys):
    reports = "[pytest]\naddopts = -n 2 --junitxml=report.xml\nlog_file = tests.log\n"
    write(root, {"pytest.ini": reports, "report.xml": "mine", "tests.log": "mine", "tests/test_a.py": PASSES})
    before = contents(root)
    init(root)

    said, after = capsys.readouterr().out, contents(root)
    assert "1 test in 1 file" in said and "xdist" in said and "Next: stagebot run" in said
    assert "make a first commit" in said
    new = {f"test_lists/{name}" for name in ("stages.yml", "test-db/l0_tests.yml", "waives.txt")}
    assert {name: data for name, data in after.items() if name not in new} == before
    assert new <= after.keys()
    assert main(["check"]) == 0

    assert main(["init", "--setup", "make"]) == 2
    assert "already exists" in capsys.readouterr().err
    assert contents(root) == after


def test_lists_and_waivers_that_are_there_already_are_kept(root):
    mine = {"test_lists/waives.txt": "test_a.py SKIP\n", "test_lists/test-db/l0_tests.yml": "other: []\n"}
    write(root, mine | {"test_a.py": PASSES})
    (stage,) = init(root).table.stages

    assert stage.list == "l0_tests_2"
    assert {name: (root / name).read_text() for name in mine} == mine


@pytest.mark.parametrize(
    ("setting", "targets"),
    [
        ("", (".",)),
        ('testpaths = "unit tests" gone empty parts/*/checks', ("unit tests", "parts/#1: it's/checks")),
        ("testpaths = gone", (".",)),
        ("  --pyargs\ntestpaths = lib.checks", ("src/lib/checks",)),
    ],
)
def test_the_entry_is_what_plain_pytest_looks_through(root, setting, targets):
    tests = ("test_top.py", "unit tests/test_a.py", "parts/#1: it's/checks/test_b.py")
    write(root, dict.fromkeys(tests, PASSES) | {"pytest.ini": QUICK_PYTEST + setting})
    write(root, dict.fromkeys(["src/lib/__init__.py", "src/lib/checks/__init__.py"], ""))
    write(root, {"src/lib/checks/test_c.py": PASSES})
    (root / "empty").mkdir()
    catalog = init(root)

    assert [entry.targets for entry in catalog.listed()] == [targets]


@pytest.mark.parametrize(("setting", "target"), [("", "py lib"), ("testpaths = checks", "py lib/checks")])
def test_a_project_in_a_folder_of_the_repository_keeps_its_settings(
    root, monkeypatch, capsys, setting, target
):
    (root / "pytest.ini").unlink()
    write(root, {"py lib/pytest.ini": QUICK_PYTEST + setting, "other/test_b.py": PASSES})
    write(root, {"py lib/checks/test_a.py": PASSES})
    monkeypatch.chdir(root / "py lib/checks")

    assert [entry.targets for entry in init(root).listed()] == [(target,)]
    said = capsys.readouterr().out
    assert "1 test in 1 file" in said and "not from py lib" in said


def test_a_folder_of_an_unpacked_release_is_not_taken_for_its_root(tmp_path, monkeypatch, capsys):
    write(tmp_path, {"release/pyproject.toml": "", "release/tests/test_a.py": PASSES})
    monkeypatch.chdir(tmp_path / "release/tests")

    assert main(["init"]) == 2
    assert f"part of the project in {tmp_path / 'release'}" in capsys.readouterr().err
    assert not list(tmp_path.rglob("test_lists"))


def test_each_kind_of_gpu_gets_a_platform_and_a_stage(root, gpus):
    gpus.install(H100, H100, B200, ("Quadro: Next {beta}", "13.0"))
    write(root, {"test_a.py": PASSES})
    stages = init(root).table.stages

    assert [(stage.name, stage.platform.gpu, stage.platform.sm, stage.gpus) for stage in stages] == [
        ("H100-Tests", "H100", 90, 1),
        ("B200-Tests", "B200", 100, 1),
        ("SM130-Tests", "Quadro: Next {beta}", 130, 1),
    ]
    assert main(["check"]) == 0


def test_a_broken_driver_is_named_and_leaves_a_cpu_stage(root, gpus, capsys):
    gpus.break_driver()
    write(root, {"test_a.py": PASSES})

    assert [stage.name for stage in init(root).table.stages] == ["CPU-Tests"]
    assert "version mismatch" in capsys.readouterr().err


def test_only_the_ignored_files_that_the_tests_may_need_are_borrowed(root, capsys):
    modules = ["lib/_version.py", "lib/_fast.cpython-311-x86_64-linux-gnu.so", "stubs/api.py"]
    data = [*(f"lib/locale/{language}/texts.mo" for language in "abc"), "tests/cache/[1].bin", "tests/a.pt"]
    others = ["lib/__init__.py", "lib/notes.log", "scratch.py", "build/lib/__init__.py"]
    environment = ["env/pyvenv.cfg", "env/numpy/__init__.py", "env/numpy/core.so"]
    ignored = "_version.py *.so stubs/ *.log scratch.py build/ *.mo cache/ *.pt".replace(" ", "\n")
    write(root, dict.fromkeys(modules + data + others + environment, "") | {".gitignore": ignored})
    write(root, {"tests/test_a.py": f"import stubs.api\n{PASSES}"})
    os.truncate(root / "tests/a.pt", MAX_DATA_BYTES + 1)

    borrowed = ("lib/**/*.mo", "lib/_fast.*.so", "lib/_version.py", "stubs", "tests/cache")
    assert init(root).table.stages[0].borrow == borrowed
    assert "add them to `borrow`: tests/a.pt" in capsys.readouterr().out


@pytest.mark.parametrize("file", ["tests/conftest.py", "tests/test_b.py"])
def test_what_cannot_be_imported_is_named_and_the_lists_are_written(root, capsys, file):
    write(root, {"pytest.ini": f"{QUICK_PYTEST}testpaths = tests", "tests/test_a.py": PASSES})
    write(root, {file: "import not_installed"})

    assert [entry.text for entry in init(root).listed()] == ["tests"]
    assert "No module named 'not_installed'" in capsys.readouterr().out


def test_a_set_up_may_create_the_interpreter(root):
    write(root, {"test_a.py": PASSES})
    command = 'python -m venv "the env" && echo a: b # \\ é\ntrue'
    (stage,) = init(root, "--setup", command, "--python", "the env/bin/python").table.stages

    assert (stage.setup, stage.python) == (command, "the env/bin/python")


def test_nothing_is_written_without_tests_or_a_pytest_to_run_them(root, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "bare", symlinks=True)
    refusals = {
        sys.executable: "finds no test",
        str(tmp_path / "bare/bin/python"): "has no pytest 8",
        "nowhere/python": "no such program",
    }
    for python, why in refusals.items():
        assert main(["init", "--python", python]) == 2
        assert why in capsys.readouterr().err
    assert not os.path.lexists(root / "test_lists")


def test_the_other_commands_point_to_init(root, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("STAGEBOT_HOME", str(tmp_path / "home"))
    for command in ("run", "check"):
        assert main([command, "--json"]) == 2
        assert "`stagebot init`" in json.loads(capsys.readouterr().out)["error"]


def test_a_set_up_that_would_change_the_teams_environment_is_warned_of(root, capsys):
    write(root, {"tests/test_a.py": PASSES, "tests/made.py": "", ".gitignore": "made.py"})
    (stage,) = init(root, "--setup", "pip install -e .").table.stages

    said = capsys.readouterr().out
    assert "outlives the job" in said
    assert stage.borrow == () and "`borrow`: tests/made.py" in said
