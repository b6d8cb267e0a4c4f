"""What a job takes from the working tree must not stand in for the commit, nor outlive a change to it."""

import py_compile

import pytest

from tests.bot.cli.checkout import Checkout, actions_of, outcomes_of
from tests.bot.cli.init.test_first_run import BLAMED, BROKEN, FINDER, GOOD, TEST, make_environment
from tests.bot.project import TABLE, listing

pytestmark = pytest.mark.slow

SUITE = "{name: CPU-Tests, platform: cpu, list: l0}"
COMMAND = "{name: CPU-Check, kind: sanity, platform: cpu, run: 'python -c \"import lib.check\"'}"


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setenv("STAGEBOT_RETRY_MINUTES", "0")


def project(folder, files, *stages, keys):
    table = f"version: 1\n{keys}\nplatforms: {{cpu: {{}}}}\nstages: [{', '.join(stages)}]\n"
    lists = {TABLE: table, "test_lists/test-db/l0.yml": listing("l0", ({}, ["test_a.py"]))}
    return Checkout(folder, {"tests/test_a.py": TEST, **lists, **files})


def test_the_base_does_not_borrow_a_file_that_the_change_adds(tmp_path):
    test = "import glob\ndef test_data():\n    assert all(open(f).read() for f in glob.glob('data/*'))\n"
    files = {"tests/test_a.py": test, ".gitignore": "made*\n"}
    checkout = project(tmp_path, files, SUITE, keys="borrow: [data]")
    checkout.write({"data/made.json": "{}", "data/added.json": ""})

    assert outcomes_of(checkout.json("run", status=1)) == {"test_a.py::test_data": BLAMED}


def test_a_pass_is_not_credited_to_a_borrowed_file_that_changed_before_the_job(tmp_path):
    rebuilt = f'cp good.py "{tmp_path}/a checkout/lib/core.py"'
    build = f"{{name: CPU-Build, kind: build, platform: cpu, borrow: [], run: '{rebuilt}'}}"
    files = {"good.py": GOOD, ".gitignore": "core.py\n"}
    checkout = project(tmp_path, files, build, SUITE, keys="borrow: [lib/core.py]")
    checkout.write({"lib/core.py": BROKEN})
    first = checkout.stagebot("run")
    checkout.write({"lib/core.py": BROKEN})

    assert "run" in actions_of(checkout.json("plan", status=0))
    assert "changed since the run began" in first.stdout


@pytest.mark.parametrize(("code", "keys"), [("python", ""), ("src", "setup: 'true'")])
def test_a_command_on_the_base_does_not_import_the_working_tree(tmp_path, code, keys):
    check = "from lib.core import double\nassert double(2) == 4\n"
    files = {
        f"{code}/lib/{name}.py": text for name, text in (("__init__", ""), ("core", GOOD), ("check", check))
    }
    checkout = project(tmp_path, files, COMMAND, keys=f"python: env/bin/python\n{keys}")
    make_environment(checkout.path / "env", {"lib.pth": str(checkout.path / code)})
    checkout.write({f"{code}/lib/core.py": BROKEN})

    assert outcomes_of(checkout.json("run", status=1)) == {"CPU-Check": BLAMED}


@pytest.mark.parametrize("module", ["fast", "lib.fast"])
def test_an_editable_install_supplies_no_ignored_module_that_is_not_borrowed(tmp_path, module):
    files = {"lib/__init__.py": "", "tests/test_a.py": f"def test_it():\n    import {module}\n"}
    checkout = project(tmp_path, files | {".gitignore": "fast*\n"}, SUITE, keys="python: env/bin/python")
    built = checkout.path / f"{module.replace('.', '/')}.pyc"
    checkout.write({"fast.txt": ""})
    py_compile.compile(checkout.path / "fast.txt", built)
    finder = f"FILES = { {module: str(built)} }{FINDER}"
    make_environment(checkout.path / "env", {"lib.pth": "import _lib_editable", "_lib_editable.py": finder})

    assert outcomes_of(checkout.json("run", status=1))["test_a.py::test_it"][0] == "failed"
