"""`stagebot serve` without GitHub, after a real `stagebot run` with real pytest."""

import re
import subprocess
import sys

import httpx
import pytest

from tests.bot.project import BROKEN, CPU_LIST, FILES, TABLE
from tests.bot.web.pages.crawl import Document, crawl

STAGEBOT = [sys.executable, "-m", "bot"]
ONE_STAGE = "version: 1\nplatforms: {cpu: {}}\nstages: [{name: CPU-PyTorch, platform: cpu, list: l0_cpu}]\n"


@pytest.mark.slow
def test_local_runs_are_shown_and_there_is_no_webhook(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGEBOT_HOME", str(tmp_path / "home"))
    checkout = tmp_path / "project"
    files = {name: FILES[name] for name in (CPU_LIST, "lib/core.py", "tests/test_core.py")}
    for name, text in (files | {TABLE: ONE_STAGE}).items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(text)
    git = ["git", "-c", "user.name=maintainer", "-c", "user.email=maintainer@example.org"]
    for step in ("init -q -b main", "add .", "commit -q -m start", "checkout -q -b topic"):
        subprocess.run([*git, *step.split()], cwd=checkout, check=True)
    (checkout / "lib/core.py").write_text(BROKEN)
    assert subprocess.run([*STAGEBOT, "run"], cwd=checkout, capture_output=True).returncode == 1

    with subprocess.Popen([*STAGEBOT, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"port (\d+)", line)))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                assert client.post("/webhook").status_code == 404
                assert client.get("/", headers={"X-Forwarded-For": "127.0.0.1"}).status_code == 403
                answers = crawl(client, "/")
                text = Document(client.get("/pipelines/1").text).text
        finally:
            server.terminate()

    assert {answer.status_code for answer in answers.values()} == {200}
    assert "project:topic" in text
    assert "Caused by this changeAssertionError: it broke" in text
    logs = [answer.text for address, answer in answers.items() if address.endswith("log.txt")]
    # One is from the run on the merge base.
    assert sorted("it broke" in log for log in logs) == [False, True]
