"""Each kind of failure, planted in a real repository and run with real pytest, gets its cause."""

import os
import signal

import pytest

from tests.bot.cli.checkout import Checkout, outcomes_of
from tests.bot.project import CPU_LIST, TABLE, listing
from tests.bot.service_harness import wait_until
from tests.pipelines.worker.job_harness import QUICK_PYTEST

STAGES = "version: 1\nplatforms: {cpu: {}}\nstages:\n  - {name: CPU-All, platform: cpu, list: l0_cpu}\n"

TESTS = """\
import ctypes, pathlib, time
import lib

def first_time(name):
    mark = pathlib.Path(lib.MARKS, name)
    seen = mark.exists()
    mark.touch()
    return not seen

def test_fine():
    pass

def test_regression():
    assert lib.VALUE == 1

def test_broken_base():
    raise KeyError("always")

def test_broken_differently():
    raise lib.ERROR("either way")

def test_broken_earlier():
    early, late = lib.VALUE == 1, False
    assert early
    assert late

def test_flake():
    assert not first_time("flake")

def test_edited_flake():
    assert lib.VALUE == 1 or not first_time("edited"), "before"

def test_segfault():
    if lib.VALUE == 2:
        ctypes.string_at(0)

def test_pollutes():
    lib.DIRTY = lib.VALUE == 2

def test_polluted():
    assert not getattr(lib, "DIRTY", False)
"""
HANG = (
    "import time, lib\ndef test_hang():\n    time.sleep(600 * (lib.VALUE - 1))\ndef test_after():\n    pass\n"
)


def library(marks, value, error):
    return f"MARKS = {str(marks)!r}\nVALUE = {value}\nERROR = {error}\n"


def test_each_planted_failure_gets_its_cause(tmp_path):
    entries = ["test_many.py", "test_hang.py TIMEOUT (0.1) ISOLATION", "test_import.py"]
    checkout = Checkout(
        tmp_path,
        {
            TABLE: STAGES,
            "pytest.ini": QUICK_PYTEST,
            CPU_LIST: listing("l0_cpu", ({}, entries)),
            "lib.py": library(tmp_path, 1, "TypeError") + "OLD_NAME = 0\n",
            "tests/test_many.py": TESTS,
            "tests/test_hang.py": HANG,
            "tests/test_import.py": "from lib import OLD_NAME\ndef test_it():\n    pass\n",
        },
    )
    edited = TESTS.replace("before", "after") + "\ndef test_new():\n    assert False\n"
    checkout.branch("change", {"lib.py": library(tmp_path, 2, "ValueError"), "tests/test_many.py": edited})

    assert outcomes_of(checkout.json("run", status=1)) == {
        "test_many.py::test_fine": ("passed", None),
        "test_many.py::test_regression": ("failed", "this_change"),
        "test_many.py::test_broken_base": ("failed", "fails_on_base"),
        "test_many.py::test_broken_differently": ("failed", "unknown"),
        "test_many.py::test_broken_earlier": ("failed", "unknown"),
        "test_many.py::test_flake": ("flaky", None),
        "test_many.py::test_edited_flake": ("failed", "this_change"),
        "test_many.py::test_segfault": ("failed", "crash"),
        "test_many.py::test_pollutes": ("passed", None),
        "test_many.py::test_polluted": ("failed", "this_change"),
        "test_many.py::test_new": ("failed", "this_change"),
        "test_hang.py::test_hang": ("failed", "timeout"),
        "test_hang.py::test_after": ("passed", None),
        "test_import.py": ("failed", "this_change"),
    }


@pytest.mark.parametrize(("retries", "status", "outcome"), [(0, 1, "failed"), (1, 0, "passed")])
def test_a_lost_job_is_the_infrastructures_fault_and_is_tried_again(tmp_path, retries, status, outcome):
    mark = tmp_path / "worker"
    test = f"import os, time\ndef test_it():\n    if not os.path.exists({str(mark)!r}):\n"
    test += f"        open({str(mark)!r}, 'w').write(str(os.getsid(os.getppid())))\n        time.sleep(600)\n"
    files = {
        TABLE: STAGES,
        CPU_LIST: listing("l0_cpu", ({}, ["test_a.py::test_it"])),
        "tests/test_a.py": test,
    }
    checkout = Checkout(tmp_path, files)
    run = checkout.start("run", STAGEBOT_INFRASTRUCTURE_RETRIES=str(retries))
    worker = int(wait_until(lambda: mark.exists() and mark.read_text()))
    assert worker != os.getsid(0)
    os.kill(worker, signal.SIGKILL)
    run.communicate(timeout=120)

    cause = "infrastructure" if status else None
    assert outcomes_of(checkout.json("status", status=status)) == {"test_a.py::test_it": (outcome, cause)}
