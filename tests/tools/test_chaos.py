import pytest

from tests.bot.databases import missing
from tests.bot.postgresql import programs
from tools.chaos.storm import SHORT, Storm

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_nothing_is_lost_doubled_pending_or_wrongly_green(tmp_path, backend):
    if backend == "postgresql" and not programs():
        missing("PostgreSQL's server is not installed")
    storm = Storm(tmp_path, backend=backend, size=SHORT, seed=1)

    assert storm.run() == []
    for happening in ("greens", "builds", "GitHub's failures", "Jenkins's failures", "webhooks dropped"):
        assert storm.counts[happening] > 0
