"""Real bubblewrap and Apptainer, and a user who is not root."""

import contextlib
import multiprocessing
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# Every user can run it, unlike an interpreter in root's home.
SYSTEM_PYTHON = "/usr/bin/python3"
_IMAGE_PROGRAMS = (
    "sh",
    "bash",
    "env",
    "cat",
    "ls",
    "grep",
    "head",
    "sleep",
    "stty",
    "git",
    "git-upload-pack",
)


def require(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session")
def image():
    """A folder that holds a small system: Python, git, bash and /etc/flavour."""
    require("apptainer")
    require(SYSTEM_PYTHON)
    # Other users cannot enter pytest's own folders.
    root = Path(tempfile.mkdtemp(prefix="image-"))
    root.chmod(0o755)
    for name in ("bin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    script = "import os; print(os.path.dirname(os.__file__))"
    library = Path(subprocess.check_output([SYSTEM_PYTHON, "-c", script], text=True).strip())
    shutil.copytree(
        library,
        root / library.relative_to("/"),
        ignore=shutil.ignore_patterns("test", "config-*", "lib2to3", "pydoc_data"),
    )
    programs = [SYSTEM_PYTHON, *(shutil.which(name, path=os.defpath) for name in _IMAGE_PROGRAMS)]
    for program in programs:
        shutil.copy(program, root / "usr/bin")
    linked = subprocess.run(
        ["ldd", *programs, *library.glob("lib-dynload/*.so")], capture_output=True, text=True
    )
    for file in set(re.findall(r"(/\S+) \(0x", linked.stdout)):
        (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file[1:])
    for name in ("dev", "etc", "proc", "sys", "tmp"):
        (root / name).mkdir()
    (root / "etc/flavour").write_text("of the image\n")
    yield str(root)
    shutil.rmtree(root)


def as_ordinary_user(folder, work):
    """Call `work` in a process that is not root's and that owns `folder`."""
    require(SYSTEM_PYTHON)

    def child():
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            subprocess.run(["chown", "-R", f"{user.pw_uid}:{user.pw_gid}", folder], check=True)
            os.setgroups([])
            os.setgid(user.pw_gid)
            os.setuid(user.pw_uid)
        os.chdir(folder)
        sys.executable = SYSTEM_PYTHON
        os.environ["PATH"] = os.pathsep.join(filter(_is_open, os.get_exec_path()))
        work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def _is_open(folder):
    with contextlib.suppress(OSError):
        return Path(folder).is_dir()
