import contextlib

import pytest

from tests.fakes.gpus import FakeGpus
from tests.pipelines.worker.job_harness import JobHarness


@pytest.fixture
def harness(tmp_path, monkeypatch):
    with contextlib.closing(JobHarness(tmp_path, monkeypatch)) as harness:
        yield harness


@pytest.fixture(scope="class")
def shared_harness(tmp_path_factory):
    """For a class of tests that look at one job, since each job costs a start of pytest."""
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        contextlib.closing(JobHarness(tmp_path_factory.mktemp("harness"), monkeypatch)) as harness,
    ):
        yield harness


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    return FakeGpus(tmp_path / "driver", monkeypatch)
