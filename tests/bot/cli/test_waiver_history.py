"""`stagebot waivers` shows what the service's snapshots say, and does without them."""

import random
import subprocess
import sys
from dataclasses import replace
from datetime import date, timedelta

import pytest

from bot.waiver_snapshots import Progress, Snapshot, Standing, read_snapshot, waiver_key, write_snapshot
from pipelines.catalog.model import Waiver
from tests.pipelines.catalog.repos import repository, stagebot, write
from tests.pipelines.worker.bench import commit, git

LINES = "full:sm120/test_attention.py SKIP (sinks)\nmodels/test_moe.py SKIP (not merged yet)\n"
PROGRESS = Progress(
    key=waiver_key(Waiver(entry="test_attention.py", sms=(120, 120))),
    first_seen=(date.today() - timedelta(days=12)).isoformat(),
    passes=3,
    ready=True,
    unprobed=(),
    standings=(Standing(stage="RTX", sm=120, model="llama", outcome="passed", count=3, message="a\x1b[2Jb"),),
)
SNAPSHOT = Snapshot(repository="org/project", branch="main", commit="c" * 40, needed=3, waivers=(PROGRESS,))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGEBOT_HOME", str(tmp_path / "home"))
    write_snapshot(tmp_path / "home/waivers", SNAPSHOT)
    return tmp_path / "home/waivers"


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "checkout", repository(waives=LINES))


def test_age_and_readiness_are_shown_for_the_waivers_that_the_service_knows(root, folder):
    known, new = stagebot(root, "waivers").lines
    assert known.endswith("(sinks)  [12 days old; ready to lift]")
    assert new.endswith("(not merged yet)")

    answer = stagebot(root, "waivers", "--json").json
    assert [(one["age_days"], one["ready_to_lift"]) for one in answer] == [(12, True), (None, False)]
    assert answer[0]["probes"][0]["sm"] == 120
    explained = stagebot(root, "waivers", "--explain").lines
    assert "  probed in RTX (sm120, llama): passed, 3 in a row: a [2Jb" in explained


def test_the_history_needs_neither_the_database_nor_the_settings(root, folder):
    code = (
        "import sys; from bot.cli.main import main; main(['waivers', '--repo-root', sys.argv[1]]); "
        "assert not {'sqlalchemy', 'pydantic'} & set(sys.modules)"
    )
    assert "ready to lift" in subprocess.check_output([sys.executable, "-c", code, root], text=True)


def test_the_checkouts_remote_and_branch_choose_the_snapshot(root, folder):
    write_snapshot(folder, replace(SNAPSHOT, branch="release/1.0"))
    write_snapshot(folder, replace(SNAPSHOT, repository="org/fork", branch="topic"))
    commit(root, {})
    git(root, "remote", "add", "origin", "git@example.org:Org/Project.git")

    for branch, chosen in (("topic", "main"), ("release/1.0", "release/1.0")):
        git(root, "switch", "--quiet", "--create", branch)
        assert f"from org/project, {chosen} at" in stagebot(root, "waivers").err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "its version is 2"),
        ("}]}", "", "char"),
        ('seen":"', 'seen":"x', "format"),
    ],
)
def test_a_bad_snapshot_is_named_and_the_waivers_are_still_listed(root, folder, old, new, cause):
    (path,) = folder.iterdir()
    path.write_text(path.read_text().replace(old, new))
    answer = stagebot(root, "waivers")

    assert (answer.status, len(answer.lines)) == (0, 2)
    assert "ready to lift" not in answer.out
    assert str(path) in answer.err and cause in answer.err


def test_a_damaged_snapshot_is_read_or_refused_and_nothing_else(folder):
    (path,) = folder.iterdir()
    assert read_snapshot(path) == SNAPSHOT
    text, chance, refused = path.read_text(), random.Random(6), 0
    for _ in range(300):
        place = chance.randrange(len(text))
        path.write_text(text[:place] + chance.choice(["", "null", "-1", "[", '"']) + text[place + 1 :])
        try:
            assert all(one.age_days(date.today()) >= 0 for one in read_snapshot(path).waivers)
        except ValueError:
            refused += 1
    assert 0 < refused < 300
