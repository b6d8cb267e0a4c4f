"""A folder entry is reused and sharded by file, and still runs exactly what pytest would."""

import pytest

PASSES, FAILS = "def test_it(): pass\n", "def test_it(): assert 0\n"
ABC = {f"tests/test_{name}.py": PASSES for name in "abc"}


def outcomes(document):
    return {test["id"]: test["outcome"] for stage in document["stages"] for test in stage["tests"]}


def test_only_the_edited_or_added_file_runs_and_it_gates(project):
    skips = "import pytest\npytest.skip('another system', allow_module_level=True)\n"
    project.create(ABC | {"tests/test_skips.py": skips})
    assert project.gate() == "success"
    project.change({"docs/guide.md": "B.\n", "docs/new.md": "", "tests/test_c.py": None})
    assert project.reruns() == {}

    project.change({"tests/test_a.py": PASSES + "\n", "tests/sub/test_new.py": FAILS})
    assert project.reruns() == {
        "sub/test_new.py": "no earlier result",
        "test_a.py": "tests/test_a.py changed",
    }
    assert project.gate() == "failure"


def test_a_file_counts_for_its_reader_and_later_files_but_not_earlier_ones(project):
    project.create(ABC | {"tests/test_b.py": "def test_it(): open('data').read()\n", "data": "1"})
    project.gate()
    project.change({"data": "2"})
    assert project.reruns().keys() == {"test_b.py", "test_c.py"}


def test_shards_share_the_files(project):
    project.create(ABC, stage=", shards: 4")
    stages = project.stagebot("run")["stages"]
    assert [len(stage["tests"]) for stage in stages] == [1, 1, 1]


def test_pytest_still_decides_what_is_collected_and_in_which_order(project):
    conftest = "collect_ignore = ['test_c.py']\ndef pytest_collection_modifyitems(items): items.reverse()\n"
    files = {
        "tests/conftest.py": conftest,
        "tests/test_a.py": "import os\ndef test_it(): assert os.environ['B_RAN']\n",
        "tests/test_b.py": "import os\ndef test_it(): os.environ['B_RAN'] = '1'\n",
        "tests/test_c.py": FAILS,
        "tests/build/test_copy.py": FAILS,
        "tests/test_guide.txt": ">>> 1 + 1\n2\n",
    }
    project.create(files, stage=", setup: echo 'def test_it():pass' > tests/test_made.py")
    names = [
        "test_a.py::test_it",
        "test_b.py::test_it",
        "test_guide.txt::test_guide.txt",
        "test_made.py::test_it",
    ]
    assert outcomes(project.stagebot("run")) == dict.fromkeys(names, "passed")


def test_a_new_doctest_runs(project):
    project.create(ABC)
    project.gate()
    project.change({"tests/test_guide.txt": ">>> 1 + 1\n3\n"})
    assert project.reruns() == {".": "tests/test_guide.txt was added"}
    assert project.gate() == "failure"


def test_a_new_file_whose_module_name_is_taken_fails_as_under_pytest(project):
    project.create(ABC)
    project.gate()
    project.change({"tests/sub/test_a.py": PASSES})
    assert project.reruns() == {".": "no earlier result"}
    assert project.gate() == "failure"


def test_a_folder_with_no_selected_test_is_an_error_on_every_run(project):
    project.create(ABC, ["test_a.py", ". -k typo"])
    for _ in range(2):
        assert project.gate() == "failure"
        assert ". -k typo collects no test" in project.reply


def test_a_folder_whose_tests_all_skip_runs_again(project):
    project.create({"tests/test_a.py": "import pytest\ndef test_it(): pytest.skip()\n"})
    assert project.gate() == "failure"
    assert project.reruns().keys() == {"test_a.py", "."}


def test_a_waiver_reruns_only_its_file_and_one_for_the_whole_entry_covers_all(project):
    two = "def test_it(): pass\ndef test_other(): pass\n"
    project.create(ABC | {"tests/test_b.py": two}, [". -k test"])
    project.gate()
    project.change({"test_lists/waives.txt": "test_b.py::test_other SKIP (why)\n"})
    assert project.reruns() == {"test_b.py -k test": "its waivers changed"}
    project.gate()
    assert "Not reused, since its waivers changed: `test_b.py -k test`." in project.reply

    project.change({"test_lists/waives.txt": ". -k test XFAIL (why)\n", "tests/test_a.py": FAILS})
    assert outcomes(project.stagebot("run"))["test_a.py::test_it"] == "waived"


@pytest.mark.parametrize(("flag", "setting"), [("--cov-fail-under=100", ""), ("", "fail_under = 100")])
def test_a_coverage_threshold_keeps_the_files_together(project, flag, setting):
    files = {
        "pytest.ini": f"[pytest]\naddopts = --cov=m {flag}\n",
        ".coveragerc": f"[report]\n{setting}\n",
        "m.py": "def a():\n    pass\ndef b():\n    pass\n",
        **{f"tests/test_{name}.py": f"import m\ndef test_it(): m.{name}()\n" for name in "ab"},
    }
    project.create(files)
    assert project.gate() == "success"
    project.change({"tests/test_a.py": files["tests/test_a.py"] + "\n"})
    assert project.gate() == "success", project.reply
    project.change({"tests/test_b.py": None})
    assert project.gate() == "failure"


def test_coverage_without_a_threshold_ignores_a_new_document(project):
    project.create(ABC | {"pytest.ini": "[pytest]\naddopts = --cov=m\n", "m.py": ""})
    assert project.gate() == "success"
    project.change({"NEWS.md": "A.\n"})
    assert project.reruns() == {}


@pytest.mark.parametrize("before", ["needs", "independent", "absent"])
def test_a_file_that_needs_the_others_gets_them_on_a_second_run(project, monkeypatch, before):
    monkeypatch.setenv("STAGEBOT_RETRY_MINUTES", "5")
    needs = "import os\ndef test_it(): assert os.environ['A'] and os.environ['C']\n"
    others = {
        "tests/test_a.py": "import os\ndef test_it(): os.environ['A'] = '1'\n",
        "tests/test_c.py": "import os\nos.environ['C'] = '1'\n" + PASSES,
    }
    project.create(
        others | {"tests/test_b.py": {"needs": needs, "independent": PASSES, "absent": None}[before]}
    )
    assert project.gate() == "success"
    project.checkout.branch("change", {"tests/test_b.py": needs + "\n"})
    assert [project.gate(), project.gate()] == ["failure", "success"]
