"""A real service that gains the sandbox, as at an upgrade, with real bubblewrap and pytest."""

import pytest

from tests.bot.cli.test_serve import serving
from tests.bot.project import TABLE, listing
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.fakes.github import FakeGitHub
from tests.pipelines.worker.job_harness import QUICK_PYTEST, write
from tests.pipelines.worker.sandbox.fixtures import require

pytestmark = pytest.mark.slow

STAGES = "version: 1\nplatforms: {{cpu: {{{}}}}}\nstages: [{{name: CPU-Tests, platform: cpu, list: l0}}]\n"
TESTS = """
import os, pytest

def test_plain():
    pass

@pytest.mark.skipif(not os.path.exists({weights!r}), reason="no weights")
def test_model():
    pass
"""


def verdict(pr):
    earlier = len(pr.replies)
    pr.comment("/bot run")
    reply = wait_until(
        lambda: [text for text in pr.replies[earlier:] if "completed with" in text], seconds=300
    )
    return reply[0]


def test_hidden_weights_hold_the_gate_until_they_are_mounted(tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setenv("STAGEBOT_POST_MERGE_BRANCHES", "none")
    write(tmp_path, {"models/weights": ""})
    files = {
        TABLE: STAGES.format(""),
        "test_lists/test-db/l0.yml": listing("l0", ({}, ["test_a.py"])),
        "tests/test_a.py": TESTS.format(weights=str(tmp_path / "models/weights")),
        "pytest.ini": QUICK_PYTEST,
    }
    with FakeGitHub(tmp_path / "github", prefix="/api/v3") as github:
        repo = github.create_repository(REPOSITORY, files)
        with serving(github, tmp_path / "home"):
            pr = repo.open_pull_request({"a.py": ""})
            verdict(pr)
            wait_until(lambda: pr.status.state == "success")

        monkeypatch.delenv("STAGEBOT_SANDBOX")
        with serving(github, tmp_path / "home"):
            reply = verdict(pr)
            assert "test_a.py::test_model" in reply and "`mounts`" in reply
            wait_until(lambda: "--accept-lost-tests" in pr.status.description)

            repo.push("main", {TABLE: STAGES.format(f"mounts: ['{tmp_path}/models']")})
            assert "`mounts`" not in verdict(pr)
            wait_until(lambda: pr.status.state == "success")
