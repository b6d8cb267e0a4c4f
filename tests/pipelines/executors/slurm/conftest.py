import contextlib

import pytest

from pipelines.executors.slurm import SlurmExecutor
from tests.pipelines.executors.slurm.fixtures import private_cluster
from tests.pipelines.executors.slurm.tap import Tap
from tests.pipelines.worker.job_harness import JobHarness


@pytest.fixture(scope="session")
def own_cluster():
    with private_cluster(patience=5) as cluster:
        yield cluster


@pytest.fixture
def cluster(own_cluster, monkeypatch):
    """A cluster that nobody else uses, so that a test may fill it or break it."""
    monkeypatch.setenv("SLURM_CONF", str(own_cluster.conf))
    yield own_cluster
    own_cluster.restore()


@pytest.fixture
def short_pauses(monkeypatch):
    for name, seconds in {"MIN_PAUSE": 0.2, "RETRY": 0.2, "SETTLE": 2, "SILENCE": 1}.items():
        monkeypatch.setattr(f"pipelines.executors.slurm.monitor.{name}_SECONDS", seconds)


@pytest.fixture
def harness(cluster, tmp_path, monkeypatch):
    with contextlib.closing(JobHarness(tmp_path, monkeypatch, SlurmExecutor)) as harness:
        yield harness
        cluster.restore()


@pytest.fixture
def tap(tmp_path, monkeypatch):
    return Tap(tmp_path / "tap", monkeypatch)
