import contextlib
import os
import tempfile

import pytest

from pipelines.executors.slurm import SlurmExecutor
from tests.pipelines.executors.slurm.cluster import Cluster, obstacle


@contextlib.contextmanager
def private_cluster(**settings):
    if reason := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    # pytest's own folders have paths too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, Cluster(folder, **settings) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_slurm_conf():
    """The cluster that `.ci/run` started, else one for this run. Never a developer's own cluster."""
    if conf := os.environ.get("TEST_SLURM_CONF"):
        yield conf
    else:
        with private_cluster() as cluster:
            yield str(cluster.conf)


@pytest.fixture
def slurm(shared_slurm_conf, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", shared_slurm_conf)
    return SlurmExecutor
