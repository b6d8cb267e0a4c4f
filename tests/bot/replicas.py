"""Real `stagebot serve` processes."""

import http.client
import os
import socket
import subprocess
from contextlib import suppress

from tests.bot.cli.checkout import COMMAND
from tests.bot.service_harness import REPOSITORY, post_webhook, wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def variables_for(github, **settings):
    values = {
        "webhook_secret": github.secret,
        "repositories": REPOSITORY,
        "github_api_url": github.api_url,
        "github_token": github.token,
        "sandbox": "off",
    }
    return {f"STAGEBOT_{name.upper()}": str(value) for name, value in (values | settings).items()}


class Replica:
    """A `stagebot serve` that can be killed and started again, on the same port and with the same log."""

    def __init__(self, log, variables):
        self.port, self.log, self.process = free_port(), log, None
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STAGEBOT_")}
        self._environment = inherited | variables
        self._log_start = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            command = [*COMMAND, "serve", "--port", str(self.port)]
            self.process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def leads(self):
        """Whether it holds the lease. This reads the log, since the process may be too busy to answer."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            text = log.read()
        return self.alive and text.rfind(b"now runs the loops") > text.rfind(b"no longer runs the loops")

    def get(self, path):
        """Return the status and the text, or None and "" if nobody answers."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException):
            return None, ""
        finally:
            connection.close()

    def metric(self, name):
        lines = (line.rpartition(" ") for line in self.get("/metrics")[1].splitlines())
        return sum(float(value) for series, _, value in lines if series.startswith(name))

    def deliver(self, headers, body):
        with suppress(OSError, http.client.HTTPException):
            return post_webhook(self.port, headers, body)

    def wait_until_ready(self):
        def ready():
            assert self.alive, self.log.read_text()
            return self.get("/readyz")[0] == 200

        wait_until(ready)
        return self
