"""stagebot as its users reach it: the command, the service and its HTTP routes.

The recorder copies this file into a release's tree, so it imports nothing from stagebot.
"""

import json
import os
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
from sqlalchemy import NullPool, create_engine, make_url

ROOT = Path(__file__).parents[2]
REPOSITORY = "org/project"


def command(name):
    """Return the words that start this tree's script of that name, whatever is installed."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = scripts[name].split(":")
    start = (
        f"import sys; sys.path[0] = {str(ROOT)!r}; from {module} import {function}; sys.exit({function}())"
    )
    return [sys.executable, "-c", start]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def git(folder, *words, stdin=None):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=developer", "-c", "user.email=developer@example.org"]
    process = subprocess.run(
        ["git", *identity, *words], cwd=folder, env=environment, input=stdin, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Installation:
    """A home, a database and a developer's checkout, all under `folder`."""

    def __init__(self, folder, postgres_url=None):
        self.folder, self.home, self.checkout = folder, folder / "home", folder / "checkout"
        self.home.mkdir(parents=True, exist_ok=True)
        self.postgres_url = postgres_url
        url = f"sqlite:///{self.home / 'stagebot.db'}"
        if postgres_url:
            url = make_url(postgres_url).set(drivername="postgresql+psycopg")
        self.database = create_engine(url, poolclass=NullPool)
        self.settings = {"home": self.home, "database_url": postgres_url or ""}

    def query(self, statement):
        with self.database.connect() as connection:
            return [list(row) for row in connection.exec_driver_sql(statement)]

    def has_rows(self, *selections):
        """Say whether any selection, such as `jobs WHERE gpus = 1`, has a row. All are read at one moment."""
        return bool(self.query(" UNION ".join(f"SELECT 1 FROM {rows}" for rows in selections)))

    def wait_until_idle(self):
        wait_until(
            lambda: (
                not self.has_rows(
                    "inbox WHERE handled_at IS NULL",
                    "pipelines WHERE state = 'running'",
                    "jobs WHERE state != 'ended'",
                    "changes WHERE dirty",
                    "outbox JOIN changes ON changes.id = change_id "
                    f"WHERE due_at IS NOT NULL AND repository = '{REPOSITORY}'",
                )
            )
        )

    def environment(self, **settings):
        variables = {
            f"STAGEBOT_{key.upper()}": str(value) for key, value in (self.settings | settings).items()
        }
        return variables | {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "USER": "developer",
            "TZ": "UTC",
            # The sample project's tests look here for the files that make them wait or fail once.
            "SIGNALS": str(self.folder),
            "STAGEBOT_SANDBOX": "off",
        }

    def run(self, *words, status=0):
        """Run `stagebot` in the checkout, and return its output."""
        process = subprocess.run(
            [*command("stagebot"), *words],
            cwd=self.checkout,
            env=self.environment(),
            capture_output=True,
            text=True,
        )
        assert status in (process.returncode, None), f"{words}\n{process.stdout}\n{process.stderr}"
        return process.stdout

    def json(self, line):
        """Return the `--json` output of a command. An exit status of 1 is an answer too."""
        return json.loads(self.run(*line.split(), "--json", status=None))

    @contextmanager
    def serve(self, github=None):
        """Run `stagebot serve`. Without `github` it only serves pages, so nothing in the home changes."""
        settings = {}
        if github:
            settings = {
                "webhook_secret": github.secret,
                "repositories": REPOSITORY,
                "github_api_url": github.api_url,
                "github_token": github.token,
                "post_merge_branches": "main",
                "audit_share": 0,
                "public_pages": "true",
            }
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words = [*command("stagebot"), "serve", "--port", str(port)]
        with (
            Client(f"http://127.0.0.1:{port}") as client,
            subprocess.Popen(words, cwd=self.folder, env=self.environment(**settings)) as process,
        ):

            def ready():
                assert process.poll() is None, "`stagebot serve` did not start"
                with suppress(requests.ConnectionError):
                    return client.get("/readyz").ok

            try:
                wait_until(ready)
                if github:
                    github.deliver = client.deliver
                yield client
            finally:
                if github:
                    github.deliver = None
                process.terminate()


class Client(requests.Session):
    def __init__(self, base_url):
        super().__init__()
        self.base_url, self.trust_env = base_url, False
        # The server may close an idle connection just as it is reused.
        self.headers["Connection"] = "close"

    def get(self, address):
        return super().get(self.base_url + address.removeprefix(self.base_url), timeout=120)

    def api(self, path):
        answer = self.get(f"/api/v1{path}")
        assert answer.ok, f"{path}: {answer.text}"
        return answer.json()

    def deliver(self, headers, body):
        self.post(f"{self.base_url}/webhook", body, headers=headers, timeout=120).raise_for_status()
