"""Tests import the checkout's code, with the job's interpreter, and the worker stays the worker."""

import os
import sysconfig
import venv

import pytest

from tests.pipelines.worker.job_harness import JobHarness, git, write

IMPOSTORS = (
    "pipelines/worker/__init__",
    "bot/__init__",
    "stagebot-worker/__init__",
    "start",
    "codec",
    "pytest",
)
IMPORTS = """
    import os, subprocess, sys

    def test_own_code():
        import bot, codec, laid_out, pipelines.worker, shadowed, extra
        assert {m.WHOSE for m in (bot, codec, laid_out, pipelines.worker, shadowed)} == {"checkout"}
        assert extra.WHOSE == "machine"

    def test_place():
        assert os.path.exists("pytest.ini")
        assert sys.path.index(os.getcwd()) <= 1

    def test_child(tmp_path):
        code = "import shadowed, extra; print(shadowed.WHOSE, extra.WHOSE)"
        assert subprocess.check_output(["python", "-c", code], cwd=tmp_path) == b"checkout machine\\n"
"""


def test_the_checkout_comes_first_and_cannot_replace_the_worker(harness, tmp_path, monkeypatch):
    write(tmp_path / "site", {"shadowed.py": "WHOSE = 'machine'", "extra.py": "WHOSE = 'machine'"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    modules = {f"{name}.py": "WHOSE = 'checkout'" for name in (*IMPOSTORS, "shadowed", "src/laid_out")}
    harness.commit(modules | {"pipelines/__init__.py": "", "tests/test_a.py": IMPORTS})
    job = harness.run("test_a.py")

    assert [(test.outcome, test.message) for test in job.tests.values()] == [("passed", "")] * 3


def test_a_module_that_the_commit_lacks_does_not_come_from_an_editable_install(harness):
    source = "import pytest\ndef test_a():\n    with pytest.raises(ImportError): import pipelines.errors"
    harness.commit({"pipelines/__init__.py": "", "tests/test_a.py": source})

    assert harness.run("test_a.py").entries["test_a.py"].outcome == "passed"


def test_configuration_above_the_checkout_is_not_the_repositorys(tmp_path, monkeypatch):
    write(tmp_path, {"pytest.ini": "[pytest]\naddopts = -k nothing", "conftest.py": "raise SystemExit"})
    harness = JobHarness(tmp_path, monkeypatch)
    (harness.repository / "pytest.ini").unlink()
    harness.commit({"tests/test_a.py": "def test_a(): pass"})

    assert harness.run("test_a.py").outcomes("test_a.py") == {"test_a.py::test_a": "passed"}


def test_the_set_up_can_make_the_interpreter(harness, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"), prepend=os.pathsep)
    harness.commit({"tests/test_a.py": "import sys\ndef test_a(): assert sys.prefix.endswith('own env')"})
    job = harness.run(
        "test_a.py", setup="python -m venv --without-pip 'own env'", python="own env/bin/python"
    )

    assert job.entries["test_a.py"].outcome == "passed"


def test_python_in_a_command_has_the_packages_of_the_stages_interpreter(harness, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    write(next(tmp_path.glob("env/lib/*/site-packages")), {"extra.py": "print('found')"})
    command = 'for p in python python3; do $p -c "import extra"; done > "$NOTES/seen"'
    harness.run(run=command, python=str(tmp_path / "env/bin/python"))

    assert harness.note("seen") == ["found"] * 2


def test_a_missing_interpreter_is_named(harness):
    assert harness.run("test_a.py", python="env/python").report.error == (
        "the stage's interpreter, env/python, does not exist: create it in `setup`"
    )


@pytest.mark.parametrize(("setup", "whose"), [("true", "checkout"), ('cp -r built/. "$NOTES/site"', "built")])
def test_src_leads_an_installed_copy_unless_the_set_up_has_installed_that(harness, monkeypatch, setup, whose):
    write(harness.notes, {"site/lib.py": "WHOSE = 'stale'"})
    monkeypatch.setenv("PYTHONPATH", str(harness.notes / "site"), prepend=os.pathsep)
    test = f"import lib\ndef test_a(): assert lib.WHOSE == {whose!r}"
    harness.commit(
        {"src/lib.py": "WHOSE = 'checkout'", "built/lib.py": "WHOSE = 'built'", "tests/test_a.py": test}
    )

    assert harness.run("test_a.py", setup=setup).entries["test_a.py"].outcome == "passed"


def test_an_interpreter_that_the_set_up_makes_comes_before_the_working_trees(harness):
    venv.create(harness.repository / "env", symlinks=True)
    write(next(harness.repository.glob("env/lib/*/site-packages")), {"extra.py": ""})
    show = 'python -c "import extra" && echo borrowed >> "$NOTES/seen" || echo own >> "$NOTES/seen"'
    harness.run(setup=f"{show}; python -m venv --without-pip env", run=show, python="env/bin/python")

    assert harness.note("seen") == ["borrowed", "own"]


def test_borrowed_files_never_replace_the_commits_and_a_bare_repository_lends_none(harness, tmp_path):
    harness.commit({"data/kept": "committed", ".gitignore": "made"})
    write(harness.repository, {"data/kept": "edited", "data/made": "generated"})
    git(tmp_path, "clone", "--quiet", "--bare", str(harness.repository), "mirror")
    job = {"run": 'cat data/* config* >> "$NOTES/seen" || true', "borrow": ("data", "config")}
    harness.run(**job)
    harness.run(**job, local_repository=str(tmp_path / "mirror"))

    assert (harness.notes / "seen").read_text() == "committed" + "generated" + "committed"


def test_too_old_a_pytest_is_named(harness, monkeypatch):
    write(harness.notes, {"site/pytest.py": "__version__ = '7.4.4'"})
    monkeypatch.setenv("PYTHONPATH", str(harness.notes / "site"), prepend=os.pathsep)
    harness.commit({"tests/test_a.py": ""})

    assert "and pytest 8, or later" in harness.run("test_a.py").entries["test_a.py"].message


def test_nothing_is_borrowed_if_git_cannot_say_which_files_are_ignored(harness):
    write(harness.repository, {"data/new": "part of the change", ".git/index": "damaged"})
    report = harness.run(run="cat data/new", borrow=("data",)).report

    assert report.error.startswith("git failed: ") and report.entries == ()
