"""What `make run` prints while it installs: the real Makefile and pip, on a tiny project, offline."""

import shutil

import pytest

from tests.installing.conftest import ROOT
from tests.installing.environments import make_environment

PYPROJECT = """\
[project]
name = "tiny"
version = "1"
dependencies = {dependencies}
# pip warns that there is no extra `visual`.
optional-dependencies = {{ engine = [] }}
scripts = {{ stagebot = "tiny:main" }}
"""
INSTALLING = "Installing stagebot and its engine into .venv; this can take a few minutes.\n"


@pytest.fixture
def project(tmp_path, shell):
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "constraints.txt").touch()
    (tmp_path / "tiny.py").write_text("def main():\n    print('it ran')\n")
    make_environment(tmp_path / ".venv", ["build", "setuptools"])
    # PIP_NO_BUILD_ISOLATION is inverted: "0" turns isolation off.
    shell.environment |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    return tmp_path


def test_an_install_prints_one_line_and_the_next_run_none(project, shell):
    (project / "pyproject.toml").write_text(PYPROJECT.format(dependencies=[]))

    first, second = shell.run("make run", project), shell.run("make run", project)

    assert "WARNING" in (project / ".venv/pip.log").read_text()
    assert (first.stderr, second.stderr) == (INSTALLING, "")
    assert first.stdout == second.stdout == ".venv/bin/stagebot run \nit ran\n"


def test_a_failed_install_shows_all_that_pip_said_and_runs_nothing(project, shell):
    (project / "pyproject.toml").write_text(PYPROJECT.format(dependencies=["unavailable"]))

    process = shell.run("make run", project, status=2)

    assert process.stdout == ""
    for said in (
        INSTALLING,
        "Obtaining file://",
        "WARNING",
        "No matching distribution found for unavailable",
    ):
        assert said in process.stderr
    assert not (project / ".venv/run.stamp").exists()
