"""What a job of an ordinary user can reach. A job without the sandbox shows that the test works."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from pipelines.executors.local import LocalExecutor
from pipelines.executors.sandbox import Sandbox
from pipelines.executors.slurm import SlurmExecutor, launcher
from pipelines.executors.worker_copy import WorkerSource
from pipelines.worker.protocol.spec_and_report import EntrySpec, JobSpec
from tests.pipelines.worker.job_harness import JobOutput, commit, git, wait_for, write
from tests.pipelines.worker.sandbox.fixtures import as_ordinary_user, require

pytestmark = pytest.mark.slow

# Prints what it could read or write, of the files that its argument names and of other processes.
LOOK_AROUND = """
import contextlib, glob, json, os, socket, sys
reached = []
for name, path in json.loads(sys.argv[1]).items():
    with contextlib.suppress(OSError):
        if name.endswith("socket"):
            socket.socket(socket.AF_UNIX).connect(path)
            reached.append(name)
        elif open(path).read():
            reached.append(f"read {name}")
    with contextlib.suppress(OSError):
        os.close(os.open(path, os.O_WRONLY))
        reached.append(f"write {name}")
for path in glob.glob("/proc/*/environ"):
    with contextlib.suppress(OSError):
        if b"STAGEBOT_GITHUB_TOKEN=" + b"canary" in open(path, "rb").read():
            reached.append("environment")
print("reached", json.dumps(reached))
"""
# By name. The key and the database are in a mounted folder.
CANARIES = {
    "user's home": "user/.ssh/id",
    "database": "mounted/bot.db",
    "key": "mounted/key.pem",
    "home": "mounted/home/stagebot.log",
    "other mirror": "mounted/home/mirrors/other.git/config",
    "other workspace": "mounted/home/workspaces/other/checkout/file",
    "other output": "mounted/home/jobs/other/job.log",
    "other cache": "mounted/home/compile-caches/other/kernel",
    "weights": "mounted/models/weights",
}


@pytest.fixture
def folder():
    # Other users cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="reach-") as name:
        yield Path(name)


def look_around(folder, monkeypatch, make_executor, *, sandboxed, also="true", **fields):
    """Run a job beside the canaries and a process with the bot's token. Return its finds and its log."""
    home, mirror = folder / "mounted/home", folder / "mounted/home/mirrors/own.git"
    write(folder, dict.fromkeys(CANARIES.values(), "canary"))
    head = commit(folder / "source", {"look.py": LOOK_AROUND})
    git(folder, "clone", "--quiet", "--bare", "source", str(mirror))
    paths = {name: str(folder / path) for name, path in CANARIES.items()}
    paths |= {"own mirror": str(mirror / "config"), "socket": str(folder / "mounted/models/socket")}
    spec = JobSpec(
        id="job",
        stage="Look",
        platform="cpu",
        local_repository=str(mirror),
        clone_url="",
        commit=head,
        run=f"python look.py {shlex.quote(json.dumps(paths))}; {also}",
        entries=(EntrySpec(text="Look"),),
        **{"mounts": (str(folder / "mounted"),)} | fields,
    )
    monkeypatch.setenv("HOME", str(folder / "user"))
    # Only root may be able to read the worker's code where it is.
    source = WorkerSource()
    monkeypatch.setattr("pipelines.executors.shared_home.WorkerSource", lambda: source)
    sandbox = Sandbox(home, [Path(paths["key"]), Path(paths["database"])]) if sandboxed else None

    def work():
        assert os.geteuid() != 0
        executor = make_executor(home, sandbox=sandbox)
        token = {"STAGEBOT_GITHUB_TOKEN": "canary"}
        with (
            subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env=token) as service,
            socket.create_server(paths["socket"], family=socket.AF_UNIX),
        ):
            assert executor.submit(spec)
            wait_for(lambda: executor.poll(["job"]) == {"job": "ended"})
            service.kill()

    as_ordinary_user(folder, work)
    job = JobOutput(home / "jobs/job")
    assert job.entries["Look"].outcome == "passed", job.log
    assert job.report.machine.sandboxed == sandboxed
    (line,) = (line for line in job.log.splitlines() if line.startswith("reached "))
    return set(json.loads(line.removeprefix("reached "))), job.log


def test_without_the_sandbox_a_job_reaches_everything(folder, monkeypatch):
    reached, _ = look_around(folder, monkeypatch, LocalExecutor, sandboxed=False)

    files = {f"{action} {name}" for action in ("read", "write") for name in (*CANARIES, "own mirror")}
    assert reached == {*files, "environment", "socket"}


def test_a_local_job_reads_its_mounts_and_its_repository_and_nothing_else(folder, monkeypatch):
    require("bwrap")
    reached, _ = look_around(folder, monkeypatch, LocalExecutor, sandboxed=True)

    assert reached == {"read weights", "read own mirror"}


def test_so_does_a_job_in_an_image(folder, monkeypatch, image):
    # Some sites set this for every user.
    monkeypatch.setenv("APPTAINER_BINDPATH", str(folder))
    mounts = (str(folder / "mounted/models"),)
    reached, _ = look_around(folder, monkeypatch, LocalExecutor, sandboxed=True, image=image, mounts=mounts)

    assert reached == {"read weights", "read own mirror"}


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_slurm_job_reaches_no_more_and_cannot_command_slurm(
    folder, monkeypatch, slurm, shared_slurm_conf, sandboxed
):
    require("bwrap")
    cluster = Path(shared_slurm_conf).parent
    cluster.chmod(0o755)
    monkeypatch.setattr(launcher, "__file__", shutil.copy(launcher.__file__, folder))
    commands = f"munge -n -S {cluster}/munge.socket", "timeout 3 srun --overlap true"
    also = "; ".join(
        f"if {command}; then echo {number} worked; fi" for number, command in enumerate(commands)
    )
    # Even the folder with Slurm's settings and munge's socket is mounted.
    mounts = (str(folder / "mounted"), str(cluster))
    reached, log = look_around(
        folder, monkeypatch, SlurmExecutor, sandboxed=sandboxed, also=also, mounts=mounts
    )

    assert (reached == {"read weights", "read own mirror"}) == sandboxed
    assert [f"\n{number} worked" in log for number in (0, 1)] == [not sandboxed] * 2
