"""What every executor must do. One joins by adding, to EXECUTORS, a fixture that gives its maker."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from pipelines.executors.local import LocalExecutor
from tests.pipelines.worker.job_harness import JobHarness, is_running, wait_for

EXECUTORS = ["local", *(pytest.param(name, marks=pytest.mark.slow) for name in ("slurm", "jenkins"))]

# A child, one that leaves its session, and one that also loses its parent and its environment.
STRAYS = """
sleep 600 & child=$!
python -S - $child <<'END' > "$NOTES/pids"
import subprocess, sys
strays = [subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env=env) for env in (None, {})]
print(sys.argv[1], *(stray.pid for stray in strays))
END
"""


@pytest.fixture
def local():
    return LocalExecutor


@pytest.fixture(params=EXECUTORS)
def make_executor(request):
    """Makes an executor from a home. Two made from one home are one bot, before and after a restart."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def harness(tmp_path, monkeypatch, make_executor):
    with contextlib.closing(JobHarness(tmp_path, monkeypatch, make_executor)) as harness:
        yield harness


def test_a_jobs_files_hold_none_of_the_secrets_that_it_was_given(harness, monkeypatch):
    monkeypatch.setenv("MODEL_HUB_TOKEN", "hub-DUMMY0123456789abcdefghijklmnDUMMY")
    monkeypatch.setenv("EXTRA_INDEX", "https://DUMMYindextoken@packages.example.invalid/simple")
    source = """
        import os
        TOKEN = os.environ["MODEL_HUB_TOKEN"]
        def test_abbreviated(): assert len(TOKEN + "x" * 300 + TOKEN) == 0
        def test_cut(): raise OSError("x" * 478 + TOKEN)
        def test_index(): raise OSError(os.environ["EXTRA_INDEX"])
    """
    harness.commit({"tests/test_a.py": source})
    halves = 'printf %s "${MODEL_HUB_TOKEN:0:9}"; sleep 0.3; echo "${MODEL_HUB_TOKEN:9}"'
    job = harness.run("test_a.py", setup=halves)

    assert (
        job.tests["test_a.py::test_index"].message == "OSError: https://***@packages.example.invalid/simple"
    )
    assert job.tests["test_a.py::test_cut"].message.endswith("x***...")
    assert [path.name for path in job.folder.iterdir() if b"DUMMY" in path.read_bytes()] == []


def test_a_builds_artifacts_reach_the_set_up_and_tests_of_a_later_job(harness):
    harness.commit({"tests/test_a.py": "def test_a(): assert open('made').read() == 'built\\n'"})
    script = (
        "mkdir -p 'dist/a b'; echo 'echo built' > 'dist/a b/tool'; chmod +x dist/*/tool; touch dist/other"
    )
    build = harness.run(run=script, artifacts=("dist/**/tool",))
    job = harness.run("test_a.py", needs=(build.report.job,), setup="'dist/a b/tool' > made")

    assert build.report.artifacts == ("dist/a b/tool",)
    assert (build.folder / "artifacts/dist/a b/tool").is_file()
    assert job.outcomes("test_a.py") == {"test_a.py::test_a": "passed"}
    assert (job.report.commit, job.report.complete) == (harness.head, True)
    assert 'name="test_a"' in (job.folder / "junit.xml").read_text()
    assert "test_a PASSED" in job.log


def test_a_job_that_was_never_submitted_is_unknown_and_cancelling_it_does_nothing(harness):
    harness.executor.cancel("never")

    assert harness.executor.poll(["never"]) == {"never": "unknown"}


def test_a_job_runs_once_however_often_it_is_submitted_and_a_restart_picks_it_up(harness, make_executor):
    spec = harness.spec(run='echo once >> "$NOTES/runs"; ' + harness.hold("gate"))
    assert harness.executor.submit(spec)
    harness.executor = make_executor(harness.home)
    assert harness.executor.submit(spec)
    harness.note("runs")
    assert harness.state(spec.id) == "running"

    harness.release("gate")
    assert harness.finish(spec.id).report.complete
    assert harness.executor.submit(spec)
    harness.executor.cancel(spec.id)
    assert (harness.state(spec.id), harness.note("runs")) == ("ended", ["once"])
    assert harness.finish(spec.id).report.complete


def test_a_cancelled_job_keeps_what_it_has_proven(harness, make_executor):
    waits = f"def test_b():\n open('{harness.notes}/b', 'w').write('\\n')\n signal.pause()"
    harness.commit({"tests/test_a.py": f"import signal\ndef test_a(): pass\n{waits}"})
    job = harness.start("test_a.py::test_a", "test_a.py::test_b")
    harness.note("b")
    make_executor(harness.home).cancel(job)
    report = harness.finish(job).report

    assert [(entry.entry, entry.outcome) for entry in report.entries] == [("test_a.py::test_a", "passed")]
    assert (report.complete, report.error, report.infrastructure) == (False, "the job was stopped", False)


def test_a_job_cancelled_at_once_does_not_run_on(harness):
    job = harness.start(run=harness.hold("gate"))
    harness.executor.cancel(job)

    assert harness.finish(job).report.error == "the job was stopped"


@pytest.mark.parametrize("ending", ["normal", "cancel", "timeout"])
def test_no_process_outlives_its_job(harness, ending):
    script = STRAYS if ending == "normal" else STRAYS + "trap '' TERM; sleep 600"
    job = harness.start(run=script, timeout_seconds=3 if ending == "timeout" else 600)
    pids = harness.note("pids")
    if ending == "cancel":
        assert all(map(is_running, pids))
        harness.executor.cancel(job)
    ended = harness.finish(job)

    assert len(pids) >= 2
    assert not any(map(is_running, pids))
    expected = {"normal": [None], "cancel": [], "timeout": ["timeout"]}[ending]
    assert [test.cause for test in ended.tests.values()] == expected


def test_the_log_can_be_followed_while_the_job_runs(harness):
    job = harness.start(run="echo $((6 * 7)) so far; " + harness.hold("gate"))
    log = harness.executor.output(job) / "job.log"

    def shows_progress():
        harness.state(job)
        harness.executor.fetch_log(job)
        return log.exists() and "42 so far" in log.read_text()

    wait_for(shows_progress)
    assert harness.state(job) == "running"


def test_a_commit_that_cannot_be_had_is_an_infrastructure_error_and_a_failed_set_up_is_not(harness):
    missing, broken = harness.start(run="true", commit="1" * 40), harness.start(run="true", setup="exit 3")
    reports = [harness.finish(job).report for job in (missing, broken)]

    assert [(report.complete, report.infrastructure) for report in reports] == [(False, True), (False, False)]
    assert "set-up" in reports[1].error


@pytest.mark.parametrize("job", ["", "..", "a/b"])
def test_a_jobs_id_cannot_lead_out_of_the_home(make_executor, tmp_path, job):
    with pytest.raises(ValueError, match="plain file name"):
        make_executor(tmp_path).output(job)


def test_debug_keeps_the_workspace_and_environment_for_a_time(harness, monkeypatch):
    # A fleet takes a while to notice the job's end, and to open the shell.
    seconds = 4 if isinstance(harness.executor, LocalExecutor) else 15
    monkeypatch.setenv("FLAVOUR", "it's the job's")
    report = harness.run(run="echo left > behind; false", debug_seconds=seconds).report
    monkeypatch.delenv("FLAVOUR")
    harness.executor.sweep()
    inside = 'cat behind; echo "$FLAVOUR"; pwd'
    left, flavour, folder = subprocess.check_output(
        report.debug_command, shell=True, input=inside, text=True
    ).splitlines()

    assert (left, flavour) == ("left", "it's the job's")
    wait_for(lambda: not Path(folder).exists())


def test_a_job_that_outgrows_its_workspace_is_ended_and_nothing_is_kept(harness):
    script = 'echo "$PWD" > "$NOTES/folder"; head -c 3000000 /dev/urandom > large; sleep 600'
    report = harness.run(run=script, workspace_gb=0.002, debug_seconds=600).report

    assert report.error == "the workspace grew past its limit of 0.002 GB (STAGEBOT_WORKSPACE_GB)"
    assert not (report.complete or report.infrastructure or report.entries or report.debug_command)
    wait_for(lambda: not Path(" ".join(harness.note("folder"))).exists())


def test_a_kept_workspace_that_outgrows_its_cap_is_removed_early(harness):
    report = harness.run(run="true", workspace_gb=0.002, debug_seconds=600).report
    inside = "pwd; head -c 3000000 /dev/urandom > large"
    folder = subprocess.check_output(report.debug_command, shell=True, input=inside, text=True).strip()

    assert report.complete and folder.endswith("checkout")
    wait_for(lambda: not Path(folder).exists())
