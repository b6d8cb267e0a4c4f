import contextlib

import pytest

from tests.fakes.gpus import FakeGpus
from tests.pipelines.worker.bench import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with contextlib.closing(Bench(tmp_path, monkeypatch)) as bench:
        yield bench


@pytest.fixture(scope="class")
def shared_bench(tmp_path_factory):
    """For a class of tests that look at one job, since each job costs a start of pytest."""
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        contextlib.closing(Bench(tmp_path_factory.mktemp("bench"), monkeypatch)) as bench,
    ):
        yield bench


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    return FakeGpus(tmp_path / "driver", monkeypatch)
