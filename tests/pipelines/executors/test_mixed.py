"""One pipeline's jobs on several executors."""

import contextlib

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.errors import InputError
from pipelines.executors.base import ExecutorError
from pipelines.executors.local import LocalExecutor
from pipelines.executors.mixed import MixedExecutor
from pipelines.worker.protocol.spec_and_report import JobSpec
from tests.fakes.executor import FakeExecutor
from tests.pipelines.worker.job_harness import JobHarness


@pytest.fixture
def fakes(tmp_path):
    fakes = {name: FakeExecutor(tmp_path / "jobs") for name in ("local", "slurm")}
    for fake in fakes.values():
        fake.hold()
    return fakes


def mixed(home, fakes):
    def make(name):
        if name not in fakes:
            raise InputError(f"{name} is not set up")
        return fakes[name]

    return MixedExecutor(home, "local", make)


def submit_both(executor):
    for job, name in (("here", None), ("there", "slurm")):
        fields = {"local_repository": "", "clone_url": "", "commit": "", "platform": "cpu"}
        assert executor.submit(JobSpec(id=job, stage=job, executor=name, **fields))


def test_a_restart_finds_each_job_on_its_own_executor(tmp_path, fakes):
    submit_both(mixed(tmp_path, fakes))
    restarted = mixed(tmp_path, fakes)
    restarted.sweep()
    restarted.cancel("there")

    assert restarted.poll(["here", "there", "never"]) == {
        "here": "running",
        "there": "ended",
        "never": "unknown",
    }
    assert (fakes["local"].running, fakes["slurm"].cancelled) == (["here"], ["there"])


def test_an_executor_that_is_down_neither_loses_its_jobs_nor_holds_up_the_others(tmp_path, fakes):
    executor = mixed(tmp_path, fakes)
    submit_both(executor)
    fakes["slurm"].down = True

    assert executor.poll(["here", "there"]) == {"here": "running"}
    with pytest.raises(ExecutorError, match="down"):
        executor.poll(["there"])


def test_a_stage_whose_executor_is_not_set_up_does_not_run(tmp_path, fakes):
    fakes["slurm"].environment = "the cluster's"
    answers = [
        mixed(tmp_path, fakes).support(Stage(name="Stage", platform=Platform(name="cpu", executor=name)))
        for name in ("slurm", "jenkins")
    ]

    assert (answers[0].environment, answers[1].obstacle) == ("the cluster's", "jenkins is not set up")


@pytest.mark.slow
def test_artifacts_pass_through_all_three_and_none_sweeps_away_anothers_job(
    tmp_path, monkeypatch, slurm, jenkins
):
    makers = {"local": LocalExecutor, "slurm": slurm, "jenkins": jenkins}

    def make_executor(home):
        return MixedExecutor(home, "local", lambda name: makers[name](home))

    with contextlib.closing(JobHarness(tmp_path, monkeypatch, make_executor)) as harness:
        needs = ()
        for name in ("jenkins", "slurm", "local"):
            run = f'echo {name} >> trail; echo > "$NOTES/{name}"; {harness.hold(f"{name} gate")}'
            job = harness.start(run=run, executor=name, needs=needs, artifacts=("trail",))
            harness.note(name)
            harness.executor = make_executor(harness.home)
            for each in makers:
                harness.executor.executor(each)
            harness.executor.sweep()
            harness.release(f"{name} gate")
            ended, needs = harness.finish(job), (job,)

    assert (ended.folder / "artifacts/trail").read_text().split() == ["jenkins", "slurm", "local"]
