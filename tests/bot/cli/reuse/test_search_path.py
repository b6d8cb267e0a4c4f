"""pytest puts each test file's folder on `sys.path`, so a module in one folder can affect another's tests."""

import pytest

PASSES = "def test_it(): pass\n"
USES = "import {0}\ndef test_it(): assert {0}.{1}\n"


@pytest.mark.parametrize(("options", "gate"), [("", "failure"), (" --import-mode=importlib", "success")])
def test_a_module_shadows_an_import_of_a_file_that_runs_alone(project, options, gate):
    project.create({"tests/a/test_a.py": PASSES, "tests/b/test_b.py": PASSES}, ["." + options])
    project.gate()
    project.change({"tests/b/test_b.py": USES.format("colorsys", "ONE_THIRD")})
    assert project.gate() == "success"
    project.change({"tests/a/colorsys.py": ""})
    assert project.gate() == gate


@pytest.mark.parametrize(
    ("files", "gate"),
    [
        ({"tests/test_a.py": PASSES, "tests/helper.py": "X = 1"}, "success"),
        ({"tests/test_z.py": PASSES, "tests/helper.py": "X = 1"}, "failure"),
        ({"tests/z/test_z.py": PASSES, "tests/z/helper.py": "X = 1"}, "failure"),
        (
            {
                "conftest.py": "collect_ignore = ['tests/a/test_a.py']",
                "tests/a/test_a.py": PASSES,
                "tests/a/helper.py": "X = 1",
            },
            "failure",
        ),
    ],
    ids=["earlier file", "later file", "later folder", "ignored file"],
)
def test_a_file_finds_only_the_folders_that_pytest_would_have_added_by_then(project, files, gate):
    project.create(files | {"tests/test_m/test_b.py": USES.format("helper", "X")}, stage=", shards: 3")
    assert project.gate() == gate


def test_a_new_module_clashes_with_one_of_the_same_name_in_another_folder(project):
    project.create({"tests/b/helper.py": "B = 1", "tests/b/test_b.py": USES.format("helper", "B")})
    assert project.gate() == "success"
    project.change({"tests/a/other.py": "A = 1", "tests/a/test_a.py": USES.format("other", "A")})
    assert "b/test_b.py" not in project.reruns()
    project.change({"tests/a/helper.py": "A = 1", "tests/a/test_a.py": USES.format("helper", "A")})
    assert project.reruns()["b/test_b.py"] == "tests/a/helper.py was added"
    assert project.gate() == "failure"


@pytest.mark.parametrize("runs_alone", [False, True])
def test_removing_the_file_that_put_a_helper_on_the_path_breaks_its_import(project, runs_alone):
    uses = USES.format("helper", "X")
    others = {"tests/a/helper.py": "X = 1", "tests/a/test_a.py": PASSES, "tests/c/test_c.py": PASSES}
    project.create(others | {"tests/b/test_b.py": PASSES if runs_alone else uses})
    project.gate()
    project.change({"tests/b/test_b.py": uses})
    assert project.gate() == "success"
    project.change({"tests/c/test_c.py": None, "tests/c/notes.md": ""})
    assert project.reruns() == {}
    project.change({"tests/a/test_a.py": None})
    assert project.gate() == "failure"
