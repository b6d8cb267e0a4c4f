"""A team's first minutes: `stagebot init`, then real runs, with the team's own environment."""

import shutil
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.bot.cli.checkout import Checkout, actions_of, outcomes_of
from tests.fakes.gpus import H100, FakeGpus

GOOD, BROKEN = "def double(x):\n    return 2 * x\n", "def double(x):\n    return 3 * x\n"
TEST = "from lib.core import double\n\ndef test_double():\n    assert double(2) == 4\n"
PASSED, BLAMED = ("passed", None), ("failed", "this_change")
# An editable install of the kind that is an import hook, and comes before the search path.
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name in FILES:
            return importlib.util.spec_from_file_location(name, FILES[name])
sys.meta_path.insert(0, Finder())
"""


@pytest.fixture(autouse=True)
def gpus(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STAGEBOT_RETRY_MINUTES", "0")
    return FakeGpus(tmp_path / "bin", monkeypatch)


def make_environment(folder, files):
    """Make a virtual environment that has this one's pytest, and these files among its packages."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name, text in {"pytest.pth": str(Path(pytest.__file__).parent.parent), **files}.items():
        (packages / name).write_text(text)
    return packages


def init(checkout, *words, **variables):
    done = checkout.stagebot("init", *words, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("install", ["path", "finder"])
def test_a_break_is_named_and_its_revert_reused_with_an_editable_install(tmp_path, install):
    code = "the code/lib"
    files = {f"{code}/__init__.py": "from lib import _version", f"{code}/core.py": GOOD}
    checkout = Checkout(tmp_path, files | {"tests/test_a.py": TEST, ".gitignore": "_version.py\n"})
    checkout.write({f"{code}/_version.py": ""})
    lib = checkout.path / code
    modules = {"lib": str(lib / "__init__.py"), "lib.core": str(lib / "core.py")}
    installs = {
        "path": {"lib.pth": str(lib.parent)},
        "finder": {"lib.pth": "import _lib_editable", "_lib_editable.py": f"FILES = {modules}{FINDER}"},
    }
    packages = make_environment(checkout.path / "my env", installs[install])
    assert "my env/bin/python" in init(checkout)

    # With no result stored, the merge base has to run, and must not import the broken working tree.
    checkout.write({f"{code}/core.py": BROKEN})
    assert outcomes_of(checkout.json("run", status=1)) == {"tests/test_a.py::test_double": BLAMED}
    checkout.write({f"{code}/core.py": GOOD})
    passed = checkout.json("run", status=0)
    assert "my env" not in checkout.git("ls-tree", passed["commit"])

    checkout.write({f"{code}/core.py": BROKEN, "tests/__pycache__/test_a.pyc": ""})
    [stage] = checkout.json("plan", status=0)["stages"]
    assert [entry["entry"] for entry in stage["entries"] if entry["action"] == "run"] == ["tests/test_a.py"]
    checkout.write({f"{code}/core.py": GOOD})
    checkout.commit({".git/info/exclude": "my env\n__pycache__\n"})
    assert actions_of(checkout.json("run", status=0)) == {"reused"}

    checkout.write({f"{code}/_version.py": "changed = True"})
    assert actions_of(checkout.json("plan", status=0)) == {"run"}
    checkout.write({f"{code}/_version.py": ""})
    (packages / "dependency-2.0.dist-info").mkdir()
    assert actions_of(checkout.json("plan", status=0)) == {"run"}


@pytest.mark.slow
def test_a_folder_that_is_no_repository_yet_and_tests_that_are_added_later(tmp_path):
    checkout = Checkout(tmp_path, {"lib/core.py": GOOD, "lib/test_beside.py": TEST, "test_top.py": TEST})
    shutil.rmtree(checkout.path / ".git")
    assert "`git init` there, then `stagebot init`" in checkout.json("run", status=2)["error"]
    assert "Next: git init && stagebot run" in init(checkout)

    checkout.git("init", "--quiet")
    assert list(outcomes_of(checkout.json("run", status=0)).values()) == [PASSED] * 2
    checkout.write({"new folder/test_new.py": "def test_new():\n    assert False\n"})
    assert outcomes_of(checkout.json("run", status=1))["new folder/test_new.py::test_new"][0] == "failed"
    assert list(outcomes_of(checkout.json("run", "--test", "test_top", status=0))) == [
        "test_top.py::test_double"
    ]


@pytest.mark.slow
def test_a_src_layout_with_a_set_up_a_submodule_and_its_own_pytest_settings_on_a_gpu(tmp_path, gpus):
    gpus.install(H100)
    files = {
        "pyproject.toml": "[tool.pytest.ini_options]\naddopts = \"-n 2 -x -m 'not slow'\"\n"
        'testpaths = ["my tests"]\npython_files = ["check_*.py"]\nmarkers = ["slow"]\n',
        "src/lib/__init__.py": "",
        "my tests/conftest.py": "import pytest\n@pytest.fixture\ndef two():\n    return 2\n",
        "my tests/check_a.py": "import os, pytest\nfrom lib.core import double\n"
        "def test_double(two):\n    assert double(two) == 4 and os.environ['CUDA_VISIBLE_DEVICES']\n"
        "@pytest.mark.slow\ndef test_slow():\n    assert False\n",
        "examples/check_not_a_test.py": "raise SystemExit",
    }
    checkout = Checkout(tmp_path, files)
    (tmp_path / "other").mkdir()
    other = Checkout(tmp_path / "other", {"core.py": GOOD})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", str(other.path), "third party")
    checkout.commit({})
    checkout.branch("adopt", {})
    init(checkout, "--setup", "cp 'third party/core.py' src/lib/")

    test = "my tests/check_a.py::test_double"
    run = checkout.json("run", status=0)
    assert (run["gate"], run["stages"][0]["name"]) == ("success", "H100-Tests-1")
    assert outcomes_of(run) == {test: PASSED}
    assert outcomes_of(checkout.json("run", "--test", test, "--disable-reuse-test", status=0)) == {
        test: PASSED
    }


@pytest.mark.slow
def test_the_active_environment_is_taken_unless_it_cannot_import_the_tests(tmp_path):
    checkout = Checkout(tmp_path, {"test_a.py": "import needed\ndef test_it():\n    pass\n"})
    make_environment(checkout.path / ".venv", {"needed.py": ""})
    packages = make_environment(tmp_path / "active", {})
    assert "Python:    .venv/bin/python" in init(checkout, VIRTUAL_ENV=str(tmp_path / "active"))

    assert checkout.json("check", "--collect", status=0) == []

    shutil.rmtree(checkout.path / "test_lists")
    (packages / "needed.py").write_text("")
    assert f"Python:    {tmp_path}/active/bin/python" in init(checkout, VIRTUAL_ENV=str(tmp_path / "active"))


@pytest.mark.slow
def test_the_base_is_not_blamed_for_what_was_built_from_the_change(tmp_path):
    files = {"lib/__init__.py": "", "lib/core.pyx": GOOD, "test_a.py": TEST, ".gitignore": "core.py\n"}
    checkout = Checkout(tmp_path, files)
    checkout.write({"lib/core.py": BROKEN, "lib/core.pyx": BROKEN})
    init(checkout)

    assert outcomes_of(checkout.json("run", status=1)) == {"test_a.py::test_double": ("failed", "unknown")}


@pytest.mark.slow
def test_pytest_cov_measures_the_jobs_checkout_and_its_floor_holds(tmp_path):
    settings = "[pytest]\naddopts = -n 2 --cov=lib --cov-fail-under=100\npythonpath = src\n"
    checkout = Checkout(tmp_path, {"pytest.ini": settings, "src/lib/core.py": GOOD, "tests/test_a.py": TEST})
    checkout.write({"src/lib/__init__.py": ""})
    init(checkout)
    assert outcomes_of(checkout.json("run", status=0)) == {"tests/test_a.py::test_double": PASSED}

    checkout.write({"src/lib/core.py": GOOD + "def untested():\n    return 1\n"})
    run = checkout.json("run", status=1)
    assert run["gate"] == "failure"
    assert "total of 75 is less than fail-under=100" in run["stages"][0]["entries"][0]["message"]
    assert not (checkout.path / ".coverage").exists()
