import pytest

from tests.bot.databases import missing
from tests.bot.postgresql import programs
from tools.chaos.run import SHORT, ChaosRun

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_nothing_is_lost_doubled_pending_or_wrongly_green(tmp_path, backend):
    if backend == "postgresql" and not programs():
        missing("PostgreSQL's server is not installed")
    chaos = ChaosRun(tmp_path, backend=backend, size=SHORT, seed=1)

    assert chaos.run() == []
    for happening in ("greens", "builds", "GitHub's failures", "Jenkins's failures", "webhooks dropped"):
        assert chaos.counts[happening] > 0
