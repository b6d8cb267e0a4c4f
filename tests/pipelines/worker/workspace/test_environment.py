"""A job's variables, its own virtual environment and its compile cache."""

import subprocess
import sys
import venv
from dataclasses import replace

import pytest

from pipelines.worker.workspace import compile_cache
from pipelines.worker.workspace.compile_cache import KEPT_CACHES, cache_folder, prune_caches
from pipelines.worker.workspace.virtual_environment import create_environment
from tests.pipelines.worker.job_harness import git, write

# An import hook that comes before the search path, and one like setuptools', which comes after it.
HOOK = """
import importlib.util, sys
MAPPING = {{"lib": {place!r}}}
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "lib":
            return importlib.util.spec_from_file_location(name, {origin})
sys.meta_path.insert({position}, Finder())
"""


def make_environment(folder, files=None):
    venv.create(folder, symlinks=True)
    write(next(folder.glob("lib/*/site-packages")), files or {})
    return folder / "bin/python"


def editable(kind, tree):
    place = str(tree / "python/lib")
    if kind == "path":
        return {"lib.pth": str(tree / "python")}
    origin = repr(f"{place}/__init__.py") if kind == "first hook" else 'MAPPING["lib"] + "/__init__.py"'
    hook = HOOK.format(place=place, origin=origin, position=0 if kind == "first hook" else 9)
    return {"lib.pth": "import _lib_editable", "_lib_editable.py": hook}


def whose_lib(python):
    """Import `lib` as a child process with no variables would."""
    done = subprocess.run(
        [python, "-c", "import lib; print(lib.WHOSE)"], env={}, capture_output=True, text=True
    )
    return done.stdout.strip()


@pytest.mark.parametrize("kind", ["path", "first hook", "last hook"])
@pytest.mark.parametrize("is_working_tree", [True, False], ids=["working tree", "another clone"])
def test_an_editable_install_leads_to_the_checkout(tmp_path, kind, is_working_tree):
    tree, checkout = tmp_path / "tree", tmp_path / "tree/home/job/checkout"
    write(tree, {"python/lib/__init__.py": "WHOSE = 'tree'", ".git/HEAD": ""})
    write(checkout, {"python/lib/__init__.py": "WHOSE = 'commit'"})
    users = make_environment(tree / ".venv", editable(kind, tree))
    known = str(tree) if is_working_tree else None
    own = create_environment(checkout.with_name("env"), users, variables={}, tree=known, checkout=checkout)
    assert (whose_lib(users), whose_lib(own)) == ("tree", "commit")

    (checkout / "python").rename(checkout / "moved")
    # Without a copy in the checkout, another clone is an ordinary dependency.
    assert whose_lib(own) == ("" if is_working_tree else "tree")


def test_an_editable_install_keeps_the_metadata_that_is_in_the_working_tree(tmp_path):
    tree, checkout = tmp_path / "tree", tmp_path / "job/checkout"
    write(tree, {"python/lib.egg-info/PKG-INFO": "Name: lib\nVersion: 7\n"})
    write(checkout, {"python/lib.py": "import importlib.metadata as m; WHOSE = m.version('lib')"})
    users = make_environment(tree / ".venv", editable("path", tree))
    folder = checkout.with_name("env")

    assert (
        whose_lib(create_environment(folder, users, variables={}, tree=str(tree), checkout=checkout)) == "7"
    )


@pytest.mark.parametrize("name", ["env", "an env"])
def test_what_a_job_installs_stays_out_of_the_users_environment(harness, name):
    folder = harness.repository / name
    python = make_environment(folder, {"old.py": "WHOSE = 'user'"})
    # As pip writes it.
    shebang = f"#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''" if " " in name else f"#!{python}"
    installer = """
import pathlib, sys, sysconfig
pathlib.Path(sysconfig.get_path("purelib"), "old.py").write_text("WHOSE = 'job'")
pathlib.Path(sys.prefix, "share/data/new").write_text(pathlib.Path(sys.prefix, "share/data/old").read_text())
"""
    write(folder, {"bin/installer": shebang + installer, "share/data/old": "found"})
    (folder / "bin/installer").chmod(0o755)

    def files():
        paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.lstat().st_size for path in paths}

    before = files()
    show = 'python -c "import old; print(old.WHOSE)" >> "$NOTES/seen"'
    job = harness.run(setup=f"{show}; installer", run=show, python=f"{name}/bin/python")

    assert harness.note("seen") == ["user", "job"], job.log
    assert files() == before


def test_a_wrapper_script_is_not_bypassed(harness):
    write(harness.notes, {"python": f"#!/bin/sh\nWRAPPED=yes exec '{sys.executable}' \"$@\"\n"})
    (harness.notes / "python").chmod(0o755)
    harness.run(
        run='python -c "import os; print(os.environ[\'WRAPPED\'])" > "$NOTES/seen"',
        python=str(harness.notes / "python"),
    )

    assert harness.note("seen") == ["yes"]


def test_a_stages_variables_reach_its_set_up_and_tests(harness, monkeypatch):
    monkeypatch.setenv("FLAVOUR", "the machine's")
    write(harness.notes, {"site/extra.py": "", "site/lib.py": "raise SystemExit"})
    test = (
        "import os, extra, lib\ndef test_a(): assert os.environ['FLAVOUR'] == open('seen').read() == '$plain'"
    )
    harness.commit({"tests/test_a.py": test, "lib.py": ""})
    env = {"FLAVOUR": "$plain", "PYTHONPATH": str(harness.notes / "site"), "PATH": "/nowhere"}
    job = harness.run(
        "test_a.py", setup='python -c "import extra, lib"; printf %s "$FLAVOUR" > seen', env=env
    )

    assert job.outcomes("test_a.py") == {"test_a.py::test_a": "passed"}


def test_a_job_for_another_cpu_does_not_run(harness):
    report = harness.run(run="true", cpu="s390x").report

    assert report.error.startswith("the job needs the CPU architecture s390x") and report.infrastructure


def test_a_job_finds_compiled_kernels_only_if_its_sources_are_equal(harness, monkeypatch):
    variables = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
    for name in variables:
        monkeypatch.setenv(name, str(harness.notes / "the user's"))
    run = "; ".join(f'mkdir "${name}" 2>/dev/null && echo cold || echo warm' for name in variables)
    for files in ({"limits.py": "1"}, {"README.md": "new"}, {"limits.py": "2"}):
        harness.commit(files)
        harness.run(run=f'({run}) >> "$NOTES/seen"')

    assert harness.note("seen") == ["cold", "cold", "warm", "warm", "cold", "cold"]


def test_what_separates_two_compile_caches(harness, tmp_path):
    def folder(files=None, software=("triton-3.5",), **fields):
        git(harness.repository, "reset", "--quiet", "--hard", first.commit)
        harness.commit(files or {})
        return cache_folder(tmp_path, replace(first, commit=harness.head, **fields), software)

    first = harness.spec("test_a.py")
    usual = folder()
    lists = {"test_lists/waives.txt": "", "test_lists/test-db/l0.yml": "", "docs/a.rst": ""}
    assert folder(lists, stage="Other", entries=()) == usual
    others = [
        folder({"limits.json": ""}),
        folder({"test_lists/stages.yml": ""}),
        folder(software=("triton-3.6",)),
        *(folder(**{field: "x"}) for field in ("setup", "run", "borrowed_digest", "clone_url", "image")),
        folder(env={"LIMIT": "2"}),
        folder(needs=("build",)),
    ]
    assert len({usual, *others}) == len(others) + 1
    assert cache_folder(tmp_path, replace(first, commit="1" * 40), ()) == ""


def test_only_idle_compile_caches_beyond_the_newest_are_removed(tmp_path, monkeypatch):
    for number in range(KEPT_CACHES + 2):
        (tmp_path / str(number)).mkdir()
    prune_caches(tmp_path)
    assert len(list(tmp_path.iterdir())) == KEPT_CACHES + 2

    monkeypatch.setattr(compile_cache, "_IDLE_SECONDS", -1)
    (tmp_path / "0").touch()
    prune_caches(tmp_path)
    assert len(list(tmp_path.iterdir())) == KEPT_CACHES and (tmp_path / "0").exists()
