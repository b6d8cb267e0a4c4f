"""Rules are checked against what ran: always with Python 3.12's monitoring, and in audits without it."""

import os
import sys
from pathlib import Path

import pytest

RULE = "inputs:\n- {paths: [m.py], affects: [test_a.py]}\n"
WRONG = "The `inputs` rule at `test_lists/stages.yml:6` is wrong: `test_c.py` runs code of `m.py`"
MODULE = "def value():\n    return {}\nTABLE = [value() for _ in 'ab']\n"
CALLS = "import m\ndef test_it(): assert m.value() == 1\n"
FILES = {
    "m.py": MODULE.format(1),
    "tests/test_a.py": CALLS,
    "tests/test_b.py": "import m\ndef test_it(): pass\n",
    "tests/test_c.py": CALLS,
}


@pytest.fixture
def with_monitoring(monkeypatch):
    """Return a stage's setting for an interpreter of 3.12 or later. pytest itself is pure Python."""
    if sys.version_info >= (3, 12):
        return ""
    python = os.environ.get("TEST_NEW_PYTHON")
    if not python:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("TEST_NEW_PYTHON names no Python 3.12")
    monkeypatch.setenv("PYTHONPATH", str(Path(pytest.__file__).parents[1]))
    return f", python: {python}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "calling",
    [
        CALLS,
        "import m\nVALUE = m.value()\ndef test_it(): assert VALUE == 1\n",
        "import subprocess, sys\n"
        "def test_it(): subprocess.check_call([sys.executable, '-c', 'import m; assert m.value() == 1'])\n",
        "import m, concurrent.futures as f\n"
        "def test_it(): assert f.ThreadPoolExecutor().submit(m.value).result() == 1\n",
    ],
    ids=["test", "collection", "child", "thread"],
)
def test_a_rule_spares_only_the_files_that_ran_no_function_of_the_module(project, with_monitoring, calling):
    project.create(
        FILES | {"tests/test_c.py": calling, "tests/test_d.py": FILES["tests/test_b.py"]},
        stage=with_monitoring,
        rules=RULE,
    )
    assert project.gate() == "success"
    assert WRONG in project.reply

    project.change({"m.py": MODULE.format(2)})
    assert project.reruns() == {
        "test_a.py": "m.py changed",
        "test_c.py": "m.py changed, whose code it runs despite the rule at test_lists/stages.yml:6",
    }
    assert project.gate() == "failure"


@pytest.mark.slow
def test_a_cached_function_counts_for_the_later_files(project, with_monitoring):
    module = "import functools\n@functools.cache\ndef value(): return {}\n"
    project.create(FILES | {"m.py": module.format(1)}, stage=with_monitoring, rules=RULE)
    assert project.gate() == "success"
    project.change({"m.py": module.format(2)})
    assert "test_c.py" in project.reruns()


def test_an_audit_runs_each_file_alone_and_reports_a_record_that_grows(project, monkeypatch):
    # test_c.py finds the value in a cache, so only by itself does it call the module.
    cache = "import m\nseen = []\ndef value(): return (seen or seen.append(m.value()) or seen)[0]\n"
    cached = "import cache\ndef test_it(): assert cache.value() == 1\n"
    project.create(
        FILES | {"cache.py": cache, "tests/test_a.py": cached, "tests/test_c.py": cached}, rules=RULE
    )
    assert project.gate() == "success"
    project.change({"docs/guide.md": "B.\n"})
    with monkeypatch.context() as auditing:
        auditing.setenv("STAGEBOT_PULL_REQUEST_AUDIT_SHARE", "1")
        assert project.gate() == "success"
    assert "`test_c.py` also depends on `m.py`" in project.reply and WRONG in project.reply
    assert "`test_b.py` also" not in project.reply

    project.change({"m.py": MODULE.format(2)})
    assert project.reruns().keys() == {"test_a.py", "test_c.py"}


@pytest.mark.slow
def test_a_function_that_torch_compiles_counts_as_run_and_compiles_as_usual(project, monkeypatch):
    test = """
        import os, torch, m
        def test_it():
            plain = lambda x: m.scale(x) + len(os.environ.get('EXTRA', ''))
            scaled = torch.compile(plain, fullgraph=True, backend='eager')
            assert scaled(torch.ones(1)) == 1
    """
    files = {
        "m.py": "def scale(x): return x\n",
        "tests/test_a.py": "def test_it(): pass\n",
        "tests/test_c.py": test,
    }
    project.create(files, ["test_c.py"], rules=RULE)
    assert project.gate() == "success", project.reply
    with monkeypatch.context() as changed:
        changed.setenv("EXTRA", "1")
        assert project.reruns() == {"test_c.py": "EXTRA changed"}
    project.change({"docs/guide.md": "B.\n"})
    with monkeypatch.context() as auditing:
        auditing.setenv("STAGEBOT_PULL_REQUEST_AUDIT_SHARE", "1")
        assert project.gate() == "success", project.reply

    project.change({"m.py": "def scale(x): return x * 2\n"})
    assert project.gate() == "failure"
