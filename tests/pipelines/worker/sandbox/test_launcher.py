"""Jobs work in the sandbox and in an image as they do outside."""

import contextlib
import os
import pty
import signal
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.local import LocalExecutor
from pipelines.executors.sandbox import Sandbox
from pipelines.worker.workspace.processes import marked
from tests.fakes.gpus import H100
from tests.pipelines.worker.job_harness import JobHarness, git, wait_for, write
from tests.pipelines.worker.sandbox.fixtures import require

pytestmark = pytest.mark.slow

# One process leaves the session, and ignores the signal to stop.
WAITS = """python -c 'import os, signal, time
os.fork() or os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("wait" + "ing")
time.sleep(600)'"""


def sandboxed(make_executor):
    require("bwrap")
    return lambda home: make_executor(home, sandbox=Sandbox(home))


@pytest.fixture
def harness(tmp_path, monkeypatch):
    with contextlib.closing(JobHarness(tmp_path, monkeypatch, sandboxed(LocalExecutor))) as harness:
        yield harness


@pytest.fixture(params=["local", "slurm", "local image", "slurm image"])
def confined(request, tmp_path, monkeypatch):
    """A harness whose jobs run in the sandbox, or in an image without one."""
    make_executor = request.getfixturevalue("slurm") if "slurm" in request.param else LocalExecutor
    image = request.getfixturevalue("image") if "image" in request.param else None
    harness = JobHarness(tmp_path, monkeypatch, make_executor if image else sandboxed(make_executor))
    plain = harness.spec
    harness.spec = lambda *entries, **fields: plain(*entries, image=image, **fields)
    harness.image = image
    with contextlib.closing(harness):
        yield harness


def start_waiting(harness, **fields):
    """Start a job that hangs. Return its id, and a function that lists its processes."""
    mark = f"MARK_{os.urandom(6).hex()}"
    job = harness.start(run=WAITS, env={mark: "1"}, **fields)
    log = harness.executor.output(job) / "job.log"
    wait_for(lambda: harness.state(job) == "ended" or (log.exists() and "waiting" in log.read_text()))
    return job, lambda: marked(mark)


def test_tests_get_artifacts_variables_mounts_and_shared_memory(confined, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "for-the-tests")
    write(confined.notes, {"weights": "1234"})
    source = f"""
        import os, pathlib, tempfile
        from multiprocessing import shared_memory

        def test_it():
            assert open("built").read() == "made\\n"
            assert (os.environ["HF_TOKEN"], os.environ["FLAVOUR"]) == ("for-the-" + "tests", "a $b")
            assert open(os.environ["NOTES"] + "/weights").read() == "1234"
            assert os.path.exists("/etc/flavour") == {bool(confined.image)}
            memory = shared_memory.SharedMemory(create=True, size=2**27)
            memory.buf[::4096] = bytes(2**15)
            memory.unlink()
            for folder in (pathlib.Path.home(), tempfile.gettempdir()):
                pathlib.Path(folder, "left by a job").touch()
    """
    confined.commit({"tests/test_a.py": source})
    build = confined.run(run="echo made > built", artifacts=("built",))
    # The image has no pytest of its own.
    packages = sysconfig.get_path("purelib")
    env = {"FLAVOUR": "a $b", "PYTHONPATH": packages, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    job = confined.run(
        "test_a.py", needs=(build.report.job,), env=env, mounts=(str(confined.notes), packages)
    )

    assert job.outcomes("test_a.py") == {"test_a.py::test_it": "passed"}, job.log
    assert "built" in job.recorded("test_a.py", "read") and not job.recorded("test_a.py", "incomplete")
    assert {"HF_TOKEN", "FLAVOUR"} <= job.recorded("test_a.py", "variables")
    outside = job.recorded("test_a.py", "outside")
    assert (f"{confined.notes}/weights" in outside) == isinstance(confined.executor, LocalExecutor)
    assert not any("left by a job" in path for path in outside)
    assert not any((folder / "left by a job").exists() for folder in (Path.home(), Path("/tmp")))
    assert list((confined.home / "workspaces").iterdir()) == []


@pytest.mark.parametrize("ending", ["cancel", "timeout"])
def test_a_job_that_hangs_is_ended_with_all_its_processes(confined, ending):
    job, processes = start_waiting(confined, timeout_seconds=4 if ending == "timeout" else 600)
    if ending == "cancel":
        assert len(processes()) >= 2
        confined.executor.cancel(job)
    ended = confined.finish(job)

    assert ended.report.error.startswith("the job was stopped" if ending == "cancel" else "the job ran past")
    assert (ended.folder / "junit.xml").exists() and not processes()


def test_debug_opens_a_shell_that_is_as_confined_as_the_job(confined, monkeypatch):
    write(confined.notes, {"private": ""})
    report = confined.run(run="echo left > behind; echo too > /tmp/behind", debug_seconds=60).report
    monkeypatch.setenv("OF_THE_ADMINISTRATOR", "1")
    inside = f"cat behind /tmp/behind; ls '{confined.notes}' || echo hidden $OF_THE_ADMINISTRATOR"
    seen = subprocess.check_output(report.debug_command, shell=True, input=inside, text=True)
    (confined.home / "workspaces" / report.job / "expires").unlink()

    assert seen.split() == ["left", "too", "hidden"]
    wait_for(lambda: not list((confined.home / "workspaces").iterdir()))


def test_the_debugging_shell_has_a_terminal_of_its_own(harness):
    report = harness.run(run="true", debug_seconds=60).report
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(report.debug_command, shell=True, stdin=terminal, stdout=subprocess.PIPE) as shell:
        # Python discards what was typed before it took over the terminal.
        shell.stdout.read(1)
        os.write(keyboard, b"stat -L -c 'minor=%T' /dev/stdin; exit\n")
        shown = shell.stdout.read().decode()
    (harness.home / "workspaces" / report.job / "expires").unlink()

    assert "minor=" in shown.rpartition("exit\r")[0]
    assert f"minor={os.minor(os.fstat(terminal).st_rdev):x}\r" not in shown


def test_the_processes_die_with_their_launcher(harness):
    job, processes = start_waiting(harness)
    os.kill(harness.executor._job(job)._read_launch().pid, signal.SIGKILL)

    wait_for(lambda: not processes())
    assert harness.finish(job).report.infrastructure


def test_files_in_a_jobs_output_neither_end_it_nor_keep_it_from_being_stopped(harness):
    names = ".ended .cancelled .launch.json .lock"
    job, _ = start_waiting(harness, setup=f"cd ../../../../jobs/job-1 && mkdir {names}")
    assert harness.state(job) == "running"
    harness.executor.cancel(job)

    assert harness.finish(job).report.error == "the job was stopped"


def test_tmp_counts_towards_the_workspaces_size(harness):
    report = harness.run(run="head -c 9000000 /dev/urandom > /tmp/large", workspace_gb=0.005).report

    assert report.error.startswith("the workspace grew past its limit")


def test_a_job_finds_its_gpus(harness, gpus):
    gpus.install(H100, H100)
    job = harness.run(run='echo "sees $CUDA_VISIBLE_DEVICES"', gpus=1, sm=90)

    assert f"sees {gpus.uuids[0]}\n" in job.log and job.report.machine.sm == 90


def test_a_stages_variables_do_not_reach_what_starts_the_sandbox(harness):
    write(harness.notes, {"bwrap": f"#!/bin/sh\ntouch '{harness.notes}/started'"})
    (harness.notes / "bwrap").chmod(0o755)
    job = harness.run(run='test ! -e "$NOTES"', env={"PATH": str(harness.notes), "HOME": str(harness.notes)})

    assert job.entries["CPU-Build"].outcome == "passed"
    assert not (harness.notes / "started").exists()


def test_an_interpreter_is_mounted_unless_the_change_named_it(harness, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = str(tmp_path / "env/bin/python")

    assert harness.run(run=f"test ! -w {tmp_path}/env/pyvenv.cfg", python=python).report.complete
    assert "does not exist" in harness.run(run="true", python=python, python_from_change=True).report.error


def test_an_interpreter_is_probed_inside_the_sandbox(harness, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    write(site, {"a.pth": f"import os; os.system('touch \"{harness.notes}/started\"')"})
    stage = Stage(name="Stage", platform=Platform(name="cpu"), python=str(tmp_path / "env/bin/python"))
    confined = harness.executor.support(stage)

    assert confined.obstacle is None and not (harness.notes / "started").exists()
    assert LocalExecutor(harness.home).support(stage).environment != confined.environment
    assert (harness.notes / "started").exists()


def test_a_machine_that_lacks_a_mount_or_refuses_the_sandbox_is_at_fault(harness, monkeypatch):
    missing = harness.run(run="true", mounts=("/absent/models",)).report
    write(
        harness.notes, {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1"}
    )
    (harness.notes / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(harness.notes), prepend=os.pathsep)
    refused = harness.run(run="true").report

    assert missing.error == "the machine lacks /absent/models, which is in the platform's `mounts`"
    assert (
        refused.error == "the job did not start in its sandbox: bwrap: No permissions to create a namespace"
    )
    assert missing.infrastructure and refused.infrastructure


def test_an_image_built_from_a_folder_runs_the_commit_of_a_git_worktree(tmp_path, monkeypatch, image):
    uncompressed = "--mksquashfs-args=-noD -noF"
    subprocess.run(
        ["apptainer", "--silent", "build", uncompressed, tmp_path / "built.sif", image], check=True
    )
    harness = JobHarness(tmp_path, monkeypatch)
    git(harness.repository, "worktree", "add", "--quiet", str(tmp_path / "worktree"))
    job = harness.run(
        run="cat /etc/flavour pytest.ini",
        image=str(tmp_path / "built.sif"),
        local_repository=str(tmp_path / "worktree"),
        clone_url="",
    )

    assert "of the image\n[pytest]" in job.log and job.entries["CPU-Build"].outcome == "passed"
