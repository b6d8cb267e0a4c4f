"""`stagebot serve` as a real process, with its own threads, a real executor and real pytest."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.bot.cli.checkout import COMMAND
from tests.bot.project import FILES
from tests.bot.service_harness import REPOSITORY, post_webhook, wait_until
from tests.fakes.github import FakeGitHub
from tests.fakes.gpus import H100, FakeGpus
from tests.pipelines.worker.job_harness import QUICK_PYTEST


@contextmanager
def serving(github, home):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "HOME": str(home),
        "PUBLIC_URL": f"http://127.0.0.1:{port}",
        "WEBHOOK_SECRET": github.secret,
        "REPOSITORIES": REPOSITORY,
        "GITHUB_API_URL": github.api_url,
        "GITHUB_APP_ID": str(github.app_id),
        "GITHUB_APP_KEY": github.app_key,
    }
    environment = os.environ | {f"STAGEBOT_{name}": value for name, value in settings.items()}

    def listens():
        assert process.poll() is None
        with suppress(OSError):
            return post_webhook(port, {}, b"") == 401

    with subprocess.Popen([*COMMAND, "serve", "--port", str(port)], env=environment) as process:
        try:
            wait_until(listens)
            github.deliver = lambda headers, body: post_webhook(port, headers, body)
            yield process
        finally:
            process.terminate()


def test_a_signed_comment_reaches_a_verdict_across_a_restart(tmp_path, monkeypatch):
    FakeGpus(tmp_path / "bin", monkeypatch).install(H100)
    log, go = tmp_path / "runs", tmp_path / "go"
    test = f"import os, time\ndef test_it():\n    open({str(log)!r}, 'a').write(str(os.environ))\n"
    test += f"    while not os.path.exists({str(go)!r}):\n        time.sleep(0.05)\n"

    with FakeGitHub(tmp_path / "github", prefix="/api/v3") as github:
        github.form_encoded = True
        repo = github.create_repository(REPOSITORY, FILES | {"pytest.ini": QUICK_PYTEST}, private=True)
        with serving(github, tmp_path / "home") as first:
            pr = repo.open_pull_request({"tests/test_kernel.py": test})
            pr.comment("/bot run")
            wait_until(log.exists)
        assert first.returncode == 0

        with serving(github, tmp_path / "home"):
            go.touch()
            wait_until(lambda: sum(c.author == github.app_login for c in pr.comments) == 2)

        assert "completed with state SUCCESS" in pr.comments[-1].body
        assert pr.status.state == "success"
        assert log.read_text().count("environ(") == 1
        assert github.secret not in log.read_text()
        assert "PRIVATE KEY" not in log.read_text()
