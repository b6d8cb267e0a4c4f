"""The file and line of each kind of failure, from a real job."""

import pytest

from pipelines.worker.failure_location import find_location, split_location
from tests.pipelines.worker.job_harness import QUICK_PYTEST, entry

LIBRARY = """\
import ctypes, json, time
def parse(): return json.loads("{")
def hang(): time.sleep(60)
def crash(): ctypes.string_at(0)
"""
TESTS = """\
import os, pytest, lib
def test_assertion():
    assert 1 == 2
def test_in_library(): lib.parse()
def test_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lib.parse()
@pytest.fixture
def broken(): raise OSError("no disk")
def test_fixture(broken): pass
def test_missing_fixture(nothing): pass
@pytest.mark.xfail(strict=True)
def test_unexpected_pass(): pass
def test_chained():
    try: lib.parse()
    except ValueError: raise KeyError("wrapped")
def test_passes(): pass
def test_crash(): lib.crash()
class TestExit:
    @pytest.mark.parametrize("status", [3])
    def test_exit(self, status): os._exit(status)
"""


class TestOneJob:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(shared_harness):
        shared_harness.commit(
            {
                "lib.py": LIBRARY,
                "unfinished.py": "x = 1\ndef f(:\n",
                "tests/test_kinds.py": TESTS,
                "tests/test_hang.py": "import lib\ndef test_it(): lib.hang()\n",
                "tests/test_syntax.py": "import unfinished\n",
                "tests/test_import.py": "\nimport nowhere_to_be_found\n",
                "tests/test_import_crash.py": "import lib\nlib.crash()\n",
                "tests/terse/pytest.ini": QUICK_PYTEST.rstrip() + " --tb=no\n",
                "tests/terse/test_terse.py": "def test_it():\n    assert 0\n",
                "tests/start/pytest.ini": QUICK_PYTEST,
                "tests/start/conftest.py": "import unfinished\n",
                "tests/start/test_start.py": "def test_it(): pass\n",
            }
        )
        files = ("kinds", "syntax", "import", "import_crash")
        hang = entry("test_hang.py", timeout_seconds=3)
        return shared_harness.run(*(f"test_{name}.py" for name in files), hang, "terse", "start")

    @pytest.mark.parametrize(
        ("test", "path", "line"),
        [
            ("test_kinds.py::test_assertion", "tests/test_kinds.py", 3),
            ("test_kinds.py::test_in_library", "lib.py", 2),
            ("test_kinds.py::test_elsewhere", "lib.py", 2),
            ("test_kinds.py::test_fixture", "tests/test_kinds.py", 9),
            ("test_kinds.py::test_missing_fixture", "tests/test_kinds.py", 11),
            ("test_kinds.py::test_unexpected_pass", "tests/test_kinds.py", 13),
            ("test_kinds.py::test_chained", "tests/test_kinds.py", 16),
            ("test_kinds.py::test_passes", "", 0),
            ("test_kinds.py::test_crash", "lib.py", 4),
            ("test_kinds.py::TestExit::test_exit[3]", "tests/test_kinds.py", 21),
            ("test_hang.py::test_it", "lib.py", 3),
            ("test_syntax.py", "unfinished.py", 2),
            ("test_import.py", "tests/test_import.py", 2),
            ("test_import_crash.py", "lib.py", 4),
            ("terse/test_terse.py::test_it", "tests/terse/test_terse.py", 2),
        ],
    )
    def test_a_failure_is_at_the_innermost_frame_in_the_repository(self, job, test, path, line):
        assert (job.tests[test].path, job.tests[test].line) == (path, line)

    def test_an_error_at_start_up_names_its_place_in_the_message(self, job):
        message, path, line = split_location(job.entries["start"].message)
        assert (message.partition(":")[0], path, line) == ("SyntaxError", "unfinished.py", 2)


def test_installed_missing_and_outside_files_are_passed_over(tmp_path):
    checkout = tmp_path / "checkout"
    installed = checkout / ".venv/lib/site-packages/torch.py"
    installed.parent.mkdir(parents=True)
    for file in (installed, checkout / "a model.py", tmp_path / "outside.py"):
        file.touch()
    names = ("a model.py", installed, "../outside.py", "gone.py", "<string>", "nul\0", "x" * 5000)
    traceback = "".join(f'  File "{name}", line 7, in f\n' for name in names)
    assert find_location(traceback, checkout) == ("a model.py", 7)
    assert find_location("a model.py:0: in f\nE   ValueError", checkout) is None
