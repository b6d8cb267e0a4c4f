"""A home that vanishes or cannot be written gives one line, and no traceback."""

import logging
import os
import shutil

import pytest

from bot.cli.main import main
from bot.service import logs
from bot.store.database import Database
from bot.store.errors import StoreUnavailable
from tests.bot.cli.checkout import Checkout
from tests.bot.cli.run.test_secrets import FILES
from tests.bot.cli.test_serve import serving
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.fakes.github import FakeGitHub


def test_a_run_whose_home_vanishes_says_so(tmp_path):
    test = (
        f"import shutil\ndef test_it(): shutil.move({str(tmp_path / 'home')!r}, {str(tmp_path / 'moved')!r})"
    )
    checkout = Checkout(tmp_path, FILES | {"tests/test_a.py": test})
    done = checkout.stagebot("run")

    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith(f"stagebot: STAGEBOT_HOME ({checkout.home}) is gone.")
    assert not checkout.home.exists()


@pytest.mark.parametrize("words", ["run", "status", "admin queue", "invalidate --node a", "serve --port 0"])
def test_every_command_names_a_read_only_home(tmp_path, monkeypatch, capsys, words):
    checkout = Checkout(tmp_path, FILES)
    monkeypatch.chdir(checkout.path)
    monkeypatch.setenv("STAGEBOT_HOME", str(checkout.home))
    # No file mode keeps root from writing.
    monkeypatch.setattr(os, "access", lambda path, mode: path != checkout.home)

    assert main(words.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"stagebot: STAGEBOT_HOME ({checkout.home}) is read-only")


def test_nothing_is_written_to_a_database_that_is_gone_and_work_goes_on_when_it_is_back(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/home/stagebot.db")
    assert database.is_available()
    (tmp_path / "home").rename(tmp_path / "away")
    (tmp_path / "home").mkdir()

    assert not database.is_available()
    with pytest.raises(StoreUnavailable, match="is gone"), database.write() as session:
        session.connection()
    with pytest.raises(StoreUnavailable, match="is gone"):
        database.engine.pool.recreate().connect()
    assert list((tmp_path / "home").iterdir()) == []

    (tmp_path / "away").replace(tmp_path / "home")
    assert database.is_available()
    database.close()


def test_a_bug_keeps_its_traceback_while_the_home_is_sound(tmp_path):
    error = KeyError("planted")
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (KeyError, error, None)})

    assert logs.StorageFailures(tmp_path).filter(record)
    assert record.exc_info[1] is error


def test_the_service_names_a_vanished_home_once_and_acknowledges_no_webhook(tmp_path, capfd):
    home, answers = tmp_path / "home", []
    with FakeGitHub(tmp_path / "github") as github:
        pr = github.create_repository(REPOSITORY, FILES).open_pull_request({"a.py": ""})
        with serving(github, home) as service:
            pr.comment("/bot help")
            wait_until(lambda: len(pr.comments) == 2)
            shutil.rmtree(home)
            deliver = github.deliver
            github.deliver = lambda *webhook: answers.append(deliver(*webhook))
            pr.comment("/bot run")
            pr.comment("/bot status")

    log = capfd.readouterr().err
    assert (answers[-2:], service.returncode) == ([503, 503], 0)
    assert log.count(f"STAGEBOT_HOME ({home}) is gone") == 1
    assert "Traceback" not in log
