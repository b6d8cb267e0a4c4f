"""States that need accounting or a broken machine, played by scripts in the place of Slurm's commands."""

import os
import shutil
from types import SimpleNamespace

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.base import ExecutorError
from pipelines.executors.slurm import SlurmExecutor
from pipelines.executors.slurm.client import SlurmClient
from pipelines.worker.protocol.codec import ReportError, read_report
from pipelines.worker.protocol.spec_and_report import JobSpec

LIMIT = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"


class Scripted:
    """A Slurm of one node that takes every job and runs none, and a clock that moves when it is told to."""

    def __init__(self, home, tap, monkeypatch):
        self.tap, self.now = tap, 1000.0
        clock = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        for module in ("helpers", "slurm.executor", "slurm.monitor", "slurm.job_folder"):
            monkeypatch.setattr(f"pipelines.executors.{module}.time", clock)
        monkeypatch.setenv("NAMES", str(home / "names"))
        (home / "names").touch()
        tap.set("scontrol", "echo PartitionName=main Default=YES; echo NodeName=one Partitions=main")
        tap.set("scancel", "true")
        self.accept()
        self.show("PENDING")
        self.executor = SlurmExecutor(home)

    def accept(self):
        self.tap.set("sbatch", 'for w; do case $w in --job-name=*) echo "${w#*=}" >> "$NAMES";; esac; done')

    def show(self, state, reason="None", *, ahead=""):
        """`ahead` is a row to show before those of the jobs."""
        rows = f'sed "s/^/2|{state}|main|one|{reason}|/" "$NAMES"'
        self.tap.set("squeue", f'echo "JOBID|"; printf "{ahead}"; {rows}')

    def submit(self, job="job"):
        spec = JobSpec(id=job, stage="A", local_repository="", clone_url="", commit="c", platform="cpu")
        return self.executor.submit(spec)

    def state(self, *, after=0):
        self.now += after
        return self.executor.poll(["job"])["job"]


@pytest.fixture
def slurm(tmp_path, tap, monkeypatch):
    return Scripted(tmp_path, tap, monkeypatch)


def test_a_submit_limit_is_waited_out_for_as_long_as_our_own_jobs_explain_it(slurm, tap):
    assert slurm.submit("earlier")
    tap.set("sbatch", LIMIT)
    assert not any(slurm.submit() for _ in range(5))
    assert (tap.calls("sbatch"), slurm.state(after=7200)) == (2, "unknown")
    assert not slurm.submit()
    slurm.accept()
    slurm.now += 6

    assert slurm.submit()
    assert slurm.state() == "queued"


def test_a_submit_limit_that_never_lifts_ends_the_job(slurm, tap):
    tap.set("sbatch", LIMIT)
    assert not slurm.submit()
    slurm.now += 3601
    assert slurm.submit()
    report = read_report(slurm.executor.output("job"))

    assert (slurm.state(), report.infrastructure) == ("ended", True)
    assert report.error == "sbatch failed: QOSMaxSubmitJobPerUserLimit"


def test_a_quiet_queue_is_asked_less_often_and_a_failing_one_is_left_alone(slurm, tap):
    slurm.submit()
    slurm.state(after=600)
    assert {slurm.state(after=0.25) for _ in range(240)} == {"queued"}
    assert tap.calls("squeue") == 1 + 6
    tap.set("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    slurm.now += 10
    for _ in range(40):
        with pytest.raises(ExecutorError, match="Unable to contact"):
            slurm.state(after=0.25)

    assert tap.calls("squeue") == 1 + 6 + 2


def test_a_refused_batch_of_cancels_does_not_hold_back_the_next(tap):
    tap.set("scancel", "echo 'scancel: error: Job/step already completing or completed' >&2; exit 1")
    SlurmClient(lambda: os.environ).cancel(range(501))

    assert tap.calls("scancel") == 2


def test_a_job_that_never_stops_completing_is_given_up(slurm):
    slurm.submit()
    slurm.show("COMPLETING")

    assert [slurm.state(after=seconds) for seconds in (1, 500, 101)] == ["queued", "queued", "ended"]
    assert read_report(slurm.executor.output("job")).error == "Slurm could not clean up after the job"


@pytest.mark.parametrize("reason", ["InvalidAccount", "PartitionTimeLimit", "QOSMaxGRESPerJob"])
def test_a_hopeless_pending_reason_must_last_five_minutes_without_a_break(slurm, tap, reason):
    slurm.submit()
    for shown in (reason, "Priority", reason):
        slurm.show("PENDING", shown)
        assert [slurm.state(after=seconds) for seconds in (11, 280)] == ["queued"] * 2
    assert tap.calls("scancel") == 0
    slurm.state(after=21)
    assert tap.calls("scancel") == 1
    slurm.show("CANCELLED")

    assert slurm.state(after=11) == "ended"
    assert read_report(slurm.executor.output("job")).error == f"Slurm will never start the job: {reason}"


def test_invalid_account_is_not_believed_while_an_earlier_job_of_ours_runs(slurm, tap):
    slurm.submit()
    slurm.show("PENDING", "InvalidAccount", ahead="1|RUNNING|main|one|None|stagebot-earlier\\n")

    assert [slurm.state(after=600) for _ in range(3)] == ["queued"] * 3
    assert tap.calls("scancel") == 0


def test_a_home_that_is_no_longer_mounted_loses_no_job(slurm, tmp_path):
    slurm.submit()
    (tmp_path / "jobs").rename(tmp_path / "away")
    with pytest.raises(ExecutorError, match="mounted"):
        slurm.state(after=1)
    (tmp_path / "away").rename(tmp_path / "jobs")
    assert slurm.state(after=1) == "queued"
    shutil.rmtree(slurm.executor.output("job"))

    assert slurm.state(after=1) == "unknown"


def test_a_job_that_spoils_its_folder_still_ends_and_writes_nothing_outside(slurm, tmp_path):
    assert slurm.submit() and slurm.submit("other")
    folder, other = map(slurm.executor.output, ("job", "other"))
    os.mkfifo(folder / ".exit.json")
    (folder / ".claim.json").write_text("[" * 100_000)
    (folder / "job.log").symlink_to(tmp_path / "outside")
    (other / "report.json").mkdir()
    slurm.show("FAILED")
    slurm.state(after=1)

    assert slurm.state(after=10) == "ended"
    assert slurm.executor.poll(["other"]) == {"other": "ended"}
    assert read_report(folder).infrastructure
    assert not (tmp_path / "outside").exists()
    with pytest.raises(ReportError):
        read_report(other)


def test_the_environment_follows_the_nodes_python_and_not_the_moment(slurm, tmp_path, monkeypatch):
    stage = Stage(name="Stage", platform=Platform(name="cpu"))
    seen = [SlurmExecutor(tmp_path, python=python).support(stage) for python in ("/a", "/b", "/a", None)]

    assert [support.obstacle for support in seen] == [None] * 4
    assert (seen[0] == seen[2], len({support.environment for support in seen})) == (True, 3)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert slurm.executor.support(stage).obstacle == "this machine has no sbatch"
