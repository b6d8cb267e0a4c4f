import pytest

from pipelines.triage.edited_tests import edits_to_tests


class OneFile:
    def __init__(self, text):
        self._text = text

    def read(self, path, *, limit):
        return self._text and self._text.encode()


SOURCE = "LIMIT = 1\n\ndef test_a():\n    assert 1\n\nclass TestB:\n    def test_c(self):\n        assert 2\n"


@pytest.mark.parametrize(
    ("old", "new", "added", "edited"),
    [
        (None, SOURCE, ["t.py"], []),
        (SOURCE, None, [], []),
        (SOURCE, "import os  # Why.\r\n" + SOURCE.replace("assert 1", "assert (1)"), [], []),
        (SOURCE, SOURCE + "    def test_d(self): pass\ndef helper(): pass\n", ["t.py::TestB::test_d"], []),
        (SOURCE, SOURCE.replace("assert 2", "assert 3"), [], ["t.py::TestB::test_c"]),
        (SOURCE, SOURCE.replace("def test_a", "@mark\ndef test_a"), [], ["t.py::test_a"]),
        (SOURCE, SOURCE.replace("LIMIT = 1", "LIMIT = 2"), [], ["t.py"]),
        (SOURCE, "def broken(", [], ["t.py"]),
        (SOURCE, SOURCE + "class Queues(unittest.TestCase): pass\n", ["t.py::Queues"], []),
        ("@fixture\ndef test_client(): 1", "@fixture\ndef test_client(): 2", [], ["t.py"]),
        (
            "class TestA: a = 1\nclass B(TestA): pass",
            "class TestA: a = 2\nclass B(TestA): pass",
            [],
            ["t.py", "t.py::TestA"],
        ),
    ],
)
def test_which_tests_a_change_adds_or_edits(old, new, added, edited):
    edits = edits_to_tests(
        head=OneFile(new), merge_base=OneFile(old), tests_root="tests", changed=["t.py"], moved={}
    )
    assert (list(edits.added), list(edits.edited)) == (added, edited)
