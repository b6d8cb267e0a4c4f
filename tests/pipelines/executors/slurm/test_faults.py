"""A real Slurm that loses answers, nodes and its memory."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.base import ExecutorError
from pipelines.executors.slurm import SlurmExecutor
from pipelines.worker.protocol.codec import read_report
from tests.pipelines.executors.slurm.tap import TIMED_OUT, persist
from tests.pipelines.worker.job_harness import is_running, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_pauses")]

ONCE = 'echo once >> "$NOTES/runs"'
# The command's parent is the worker.
# A bare `wait` would give 0, and so a pass, when Slurm happens to kill the sleep before its shell.
NOTE_PIDS = 'sleep 600 & echo $PPID $! > "$NOTES/pids"; wait $!'
TESTS = """
import os, signal
def test_a(): pass
def test_b():
    print(os.getpid(), file=open(os.environ["NOTES"] + "/pids", "w"), flush=True)
    signal.pause()
"""


def times_in_slurm(cluster, stage):
    return sum(stage in name for name in cluster.queue("%j", "--states=all"))


@pytest.mark.parametrize("script", [f'real "$@"; {TIMED_OUT}', TIMED_OUT], ids=["after", "before"])
def test_a_lost_answer_neither_doubles_nor_loses_the_job(harness, cluster, tap, tmp_path, script):
    spec = harness.spec(run=ONCE, stage=tmp_path.name)
    tap.set("sbatch", script)
    with pytest.raises(ExecutorError, match="timed out"):
        harness.executor.submit(spec)
    tap.set("sbatch")
    harness.executor = SlurmExecutor(harness.home)
    persist(lambda: harness.executor.submit(spec))

    assert harness.finish(spec.id).report.complete
    assert (harness.note("runs"), times_in_slurm(cluster, spec.stage)) == (["once"], 1)


def test_a_request_that_a_frozen_controller_reads_late_is_not_sent_again(harness, cluster):
    harness.run(run="true")
    spec = harness.spec(run=ONCE, stage="Frozen")
    with cluster.frozen_controller(), pytest.raises(ExecutorError, match="timed out"):
        harness.executor.submit(spec)
    persist(lambda: harness.executor.submit(spec))

    assert harness.finish(spec.id).report.complete
    assert (harness.note("runs"), times_in_slurm(cluster, "Frozen")) == (["once"], 1)


def test_a_job_that_slurm_holds_three_times_runs_once(harness, cluster, tap):
    tap.set("sbatch", 'real "$@"; real "$@"; real --hold "$@"; echo "the wrapper broke" >&2; exit 1')

    assert harness.run(run=ONCE, stage="Thrice").report.complete
    assert (harness.note("runs"), times_in_slurm(cluster, "Thrice"), cluster.queue()) == (["once"], 3, [])


def test_racing_submitters_send_a_job_once(harness, cluster):
    spec = harness.spec(run=ONCE, stage="Raced")
    executors = [SlurmExecutor(harness.home) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda executor: persist(lambda: executor.submit(spec)), executors))
    harness.finish(spec.id)

    assert (harness.note("runs"), times_in_slurm(cluster, "Raced")) == (["once"], 1)


def test_a_job_cancelled_while_its_sbatch_is_under_way_never_runs(harness, cluster, tap):
    late = f'({harness.hold("late")}; real "$@") > /dev/null 2>&1 &\n{TIMED_OUT}'
    tap.set("sbatch", late)
    spec = harness.spec(run=ONCE, stage="Late")
    with pytest.raises(ExecutorError):
        harness.executor.submit(spec)
    harness.executor.cancel(spec.id)
    persist(lambda: harness.state(spec.id) == "unknown")
    harness.release("late")
    wait_for(lambda: times_in_slurm(cluster, "Late") and not cluster.queue())

    assert (harness.state(spec.id), read_report(harness.executor.output(spec.id))) == ("unknown", None)
    assert not (harness.notes / "runs").exists()


def test_a_controller_that_is_down_is_an_error_and_loses_nothing(harness, cluster, tap):
    running = harness.start(run='echo > "$NOTES/started"; ' + harness.hold("gate"))
    waiting = harness.start(run="true", label="closed")
    harness.note("started")
    cluster.stop_controller()
    harness.executor = SlurmExecutor(harness.home)
    later = harness.spec(run=ONCE)
    with pytest.raises(ExecutorError, match="Unable to contact"):
        harness.executor.poll([running, waiting])
    with pytest.raises(ExecutorError, match="Unable to contact"):
        harness.executor.submit(later)
    assert harness.executor.support(Stage(name="Stage", platform=Platform(name="cpu"))).obstacle is None
    cluster.start_controller()
    persist(lambda: harness.executor.submit(later))

    assert harness.executor.poll([running, waiting]) == {running: "running", waiting: "queued"}
    harness.release("gate")
    assert harness.finish(running).report.complete
    assert harness.finish(later.id).report.complete


def test_a_job_that_slurm_has_forgotten_is_judged_by_its_output(harness, cluster):
    with cluster.setting("MinJobAge=2"):
        passed, failed = harness.start(run="true"), harness.start(run="false")
        never_started = harness.start(run="true", label="closed")
        cluster.run("scancel", "--partition=closed")
        wait_for(lambda: not cluster.queue("%i", "--states=all"))
    harness.executor = SlurmExecutor(harness.home, queue_seconds=1)
    reports = [harness.finish(job).report for job in (passed, failed, never_started)]

    assert [[entry.outcome for entry in report.entries] for report in reports] == [["passed"], ["failed"], []]
    assert [report.infrastructure for report in reports] == [False, False, True]
    assert "forgotten" in reports[2].error


def test_a_job_that_runs_on_after_slurm_lost_it_is_stopped(harness, tap):
    job = harness.start(run=NOTE_PIDS)
    pids = harness.note("pids")
    tap.set("squeue", 'real "$@" | head -n 1')
    report = harness.finish(job).report

    assert (report.error, report.infrastructure) == (
        "Slurm has forgotten the job, which did not finish",
        True,
    )
    wait_for(lambda: not any(map(is_running, pids)))
    assert read_report(harness.executor.output(job)) == report


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("scontrol update NodeName=gpu1 State=DOWN Reason=failure", "the job's node failed"),
        ("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true", "Slurm pre-empted the job"),
        ("scancel {id}", "the job was cancelled in Slurm"),
        ("scontrol suspend {id}", "Slurm suspended the job"),
        ("scontrol update JobId={id} EndTime=now+1", "the job ran past its time limit in Slurm"),
    ],
    ids=["node-failure", "pre-emption", "scancel", "suspension", "time-limit"],
)
def test_a_job_that_slurm_ends_keeps_its_passes_and_blames_no_test(harness, cluster, command, error):
    harness.commit({"tests/test_a.py": TESTS})
    job = harness.start("test_a.py::test_a", "test_a.py::test_b", label="first")
    (pid,) = harness.note("pids")
    wait_for(lambda: read_report(harness.executor.output(job)).entries)
    cluster.run(*command.format(id=cluster.queue()[0]).split())
    report = harness.finish(job).report

    assert (report.complete, report.error, report.machine.node) == (False, error, "gpu1")
    assert report.infrastructure == ("time limit" not in error)
    assert [(entry.entry, entry.outcome) for entry in report.entries] == [("test_a.py::test_a", "passed")]
    assert not is_running(pid)


def test_a_killed_worker_leaves_no_process_and_its_workspace_is_swept(harness):
    job = harness.start(run=NOTE_PIDS)
    worker, stray = harness.note("pids")
    harness.executor.sweep()
    os.kill(int(worker), signal.SIGKILL)
    report = harness.finish(job).report

    assert (report.error, report.infrastructure, is_running(stray)) == ("the job's worker died", True, False)
    assert [path.name for path in (harness.home / "workspaces").iterdir()] == [job]
    harness.executor.sweep()
    assert list((harness.home / "workspaces").iterdir()) == []


def test_slurm_kills_a_cancelled_job_that_does_not_stop(harness, monkeypatch):
    job = harness.start(run=NOTE_PIDS)
    pids = harness.note("pids")
    os.kill(int(pids[0]), signal.SIGSTOP)
    monkeypatch.setattr("pipelines.executors.slurm.monitor.GRACE_SECONDS", 0)
    harness.executor.cancel(job)
    report = harness.finish(job).report

    assert (report.error, report.infrastructure) == ("the job was stopped", False)
    assert not any(map(is_running, pids))


def test_a_node_without_the_workers_python_is_an_infrastructure_error(harness):
    harness.executor = SlurmExecutor(harness.home, python="/absent/python")
    job = harness.run(run="true")

    assert job.report.error.startswith("the worker did not start on gpu1")
    assert (job.report.infrastructure, job.report.machine.node) == (True, "gpu1")
    assert "/absent/python: not found" in job.log
