"""A newcomer's machine: a fresh copy of this project, a small project of their own, and a shell."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.installing.environments import make_environment

ROOT = Path(__file__).parents[2]
COMMIT = (
    "git init -q -b main && git add -A && "
    "git -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm start"
)
THEIR_FILES = {
    "pyproject.toml": '[project]\nname = "halves"\nversion = "1"\n',
    "src/halves/__init__.py": "def half(number):\n    return number / 2\n",
    "tests/test_half.py": "from halves import half\n\n\ndef test_half():\n    assert half(8) == 4\n",
}


class Shell:
    """Runs commands without the environment in which these tests run."""

    def __init__(self, folder):
        own = str(Path(sys.prefix, "bin")) if sys.prefix != sys.base_prefix else None
        path = [entry for entry in os.environ["PATH"].split(os.pathsep) if entry != own]
        dropped = ("PYTHONPATH", "VIRTUAL_ENV", "TRITON_INTERPRET", "MAKE", "MFLAGS", "PYTEST_", "STAGEBOT_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.environment |= {"PATH": os.pathsep.join(path), "XDG_STATE_HOME": str(folder / "state")}
        # Compiling every installed module takes longer than compiling, once, those that are imported.
        self.environment |= {"PIP_COMPILE": "false", "PYTHONDONTWRITEBYTECODE": ""}

    def __call__(self, script, cwd, status=0):
        return self.run(script, cwd, status).stdout

    def run(self, script, cwd, status=0):
        process = subprocess.run(
            ["bash", "-ec", script], cwd=cwd, env=self.environment, capture_output=True, errors="replace"
        )
        assert process.returncode == status, f"{script}\n{process.stdout[-4000:]}\n{process.stderr[-4000:]}"
        return process


@pytest.fixture
def shell(tmp_path):
    yield Shell(tmp_path)
    # pytest keeps its last three runs' folders, and an environment with torch takes gigabytes.
    shutil.rmtree(tmp_path)


@pytest.fixture
def clone(tmp_path, shell):
    """Copy the work tree rather than clone it, so that uncommitted changes are tested too."""
    folder = tmp_path / "stagebot"
    for name in shell("git ls-files -zco --exclude-standard", ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    shell(COMMIT, folder)
    return folder


@pytest.fixture
def their_project(tmp_path, shell):
    folder = tmp_path / "your-project"
    for name, text in THEIR_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shell(COMMIT, folder)
    python = make_environment(folder / ".venv", ["pytest", "setuptools"])
    shell(f"{python} -m pip install -q --no-build-isolation pytest --editable .", folder)
    return folder
