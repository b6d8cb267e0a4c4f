"""Tests import the checkout's code, with the job's interpreter, and the worker stays the worker."""

import os
import sysconfig
import venv

from tests.pipelines.worker.bench import Bench, write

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


def test_the_checkout_comes_first_and_cannot_replace_the_worker(bench, tmp_path, monkeypatch):
    write(tmp_path / "site", {"shadowed.py": "WHOSE = 'machine'", "extra.py": "WHOSE = 'machine'"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    modules = {f"{name}.py": "WHOSE = 'checkout'" for name in (*IMPOSTORS, "shadowed", "src/laid_out")}
    bench.commit(modules | {"pipelines/__init__.py": "", "tests/test_a.py": IMPORTS})
    job = bench.run("test_a.py")

    assert [(test.outcome, test.message) for test in job.tests.values()] == [("passed", "")] * 3


def test_a_module_that_the_commit_lacks_does_not_come_from_an_editable_install(bench):
    source = "import pytest\ndef test_a():\n    with pytest.raises(ImportError): import pipelines.errors"
    bench.commit({"pipelines/__init__.py": "", "tests/test_a.py": source})

    assert bench.run("test_a.py").entries["test_a.py"].outcome == "passed"


def test_configuration_above_the_checkout_is_not_the_repositorys(tmp_path, monkeypatch):
    write(tmp_path, {"pytest.ini": "[pytest]\naddopts = -k nothing", "conftest.py": "raise SystemExit"})
    bench = Bench(tmp_path, monkeypatch)
    (bench.repository / "pytest.ini").unlink()
    bench.commit({"tests/test_a.py": "def test_a(): pass"})

    assert bench.run("test_a.py").outcomes("test_a.py") == {"test_a.py::test_a": "passed"}


def test_the_set_up_can_make_the_interpreter(bench, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"), prepend=os.pathsep)
    bench.commit({"tests/test_a.py": "import sys\ndef test_a(): assert sys.prefix.endswith('own env')"})
    job = bench.run("test_a.py", setup="python -m venv --without-pip 'own env'", python="own env/bin/python")

    assert job.entries["test_a.py"].outcome == "passed"


def test_python_in_a_command_is_the_jobs_virtual_environment(bench, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    command = 'for p in python python3; do $p -c "import sys; print(sys.prefix)"; done > "$NOTES/prefix"'
    bench.run(run=command, python=str(tmp_path / "env/bin/python"))

    assert (bench.notes / "prefix").read_text().splitlines() == [str(tmp_path / "env")] * 2


def test_a_missing_interpreter_is_named(bench):
    assert bench.run("test_a.py", python="env/python").report.error == (
        "the stage's interpreter, env/python, does not exist"
    )
