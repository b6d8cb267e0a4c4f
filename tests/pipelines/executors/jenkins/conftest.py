import pytest

from pipelines.worker.protocol.codec import read_report
from pipelines.worker.protocol.spec_and_report import EntrySpec, JobSpec
from tests.fakes.jenkins import FakeJenkins

COMMIT = "c0" * 20


def spec(job, **fields):
    defaults = {
        "stage": "CPU-PyTorch-1",
        "platform": "cpu",
        "local_repository": "/mirror",
        "clone_url": "http://127.0.0.1:1/project.git",
        "commit": COMMIT,
        "entries": (EntrySpec(text="test_a.py::test_a[None-True]"),),
    }
    return JobSpec(id=job, **defaults | fields)


def state(executor, job):
    return executor.poll([job])[job]


def ending(executor, job):
    """Return the report of a job that needs no more than a few polls to end."""
    assert any(state(executor, job) == "ended" for _ in range(5))
    return read_report(executor.output(job))


class Clock:
    def __init__(self):
        self.now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """The time of the executor and the fake, which passes only when either or the test sleeps."""
    clock = Clock()
    for module in ("downloads", "executor", "output_folders", "cancellation", "build_cache"):
        monkeypatch.setattr(f"pipelines.executors.jenkins.{module}.time", clock)
    monkeypatch.setattr("pipelines.executors.helpers.time", clock)
    return clock


@pytest.fixture
def fake(tmp_path, clock):
    with FakeJenkins(
        tmp_path / "jenkins", job="ci/gpu tests", prefix="/jenkins", clock=clock.monotonic
    ) as fake:
        yield fake


@pytest.fixture
def executor(fake, tmp_path):
    return fake.executor(tmp_path / "home")
