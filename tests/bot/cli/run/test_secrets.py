"""No secret reaches a terminal, its reports, or the files that a job leaves behind."""

import json

from tests.bot.cli.checkout import Checkout

FILES = {
    "test_lists/stages.yml": "{version: 1, platforms: {c: {}}, stages: [{name: C, platform: c, list: l0}]}",
    "test_lists/test-db/l0.yml": "{version: 0.0.1, l0: [{condition: {}, tests: [test_a.py]}]}",
    "tests/test_a.py": """
import os, pytest

@pytest.mark.parametrize("key", [os.environ["MY_API_KEY"]])
def test_it(key):
    assert "STAGEBOT_PASS_ENV" not in os.environ
    raise OSError(f"refused {os.environ['LICENCE']} and {'terces-koohbew-YMMUD'[::-1]}")
""",
}
SECRETS = {
    "MY_API_KEY": "DUMMY-api-key",
    "LICENCE": "DUMMY-licence",
    "STAGEBOT_PASS_ENV": "LICENCE",
    "STAGEBOT_WEBHOOK_SECRET": "DUMMY-webhook-secret",
}


def test_a_run_shows_and_leaves_no_secret(tmp_path):
    checkout, junit = Checkout(tmp_path, FILES), tmp_path / "junit.xml"
    words = ("run", "--json", "--detailed-log", "--junit", str(junit))
    done = checkout.stagebot(*words, STAGEBOT_RETRY_MINUTES="0", **SECRETS)

    [test] = json.loads(done.stdout)["stages"][0]["tests"]
    assert (test["id"], test["message"]) == ("test_a.py::test_it[***]", "OSError: refused *** and ***")
    [job] = (checkout.home / "jobs").iterdir()
    files = [junit, job / "job.log", job / "junit.xml", job / "spec.json"]
    assert [path for path in files if "DUMMY" in path.read_text()] == []
    assert "DUMMY" not in done.stdout + done.stderr


def test_an_error_shows_no_secret(tmp_path):
    done = Checkout(tmp_path, FILES).stagebot("run", "--base", SECRETS["MY_API_KEY"], "--json", **SECRETS)

    assert done.stderr == "stagebot: --base ***: there is no such branch or commit\n"
    assert "DUMMY" not in done.stdout
