import json
import socket

import pytest

from bot.cli.main import main
from tests.fakes.gpus import H100, FakeGpus

TABLE = """\
version: 1
platforms:
  cpu: {}
  h100: {gpu: H100, label: gpu-h100}
  b200: {gpu: B200, label: gpu-b200, optional: true}
stages:
  - {name: CPU-Tests, platform: cpu, run: "true"}
  - {name: H100-Tests, platform: h100, run: "true"}
  - {name: B200-Tests, platform: b200, run: "true"}
"""


class Report:
    def __init__(self, status, findings):
        self.status, self.findings = status, findings

    def with_state(self, state, check=None):
        """Return each result with this state, as "message -> fix"."""
        return [
            f"{found['message']} -> {found['fix']}"
            for found in self.findings
            if found["state"] == state and check in (None, found["check"])
        ]

    @property
    def faults(self):
        return self.with_state("error") + self.with_state("warning")


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    gpus = FakeGpus(tmp_path / "bin", monkeypatch)
    gpus.install(H100)
    return gpus


@pytest.fixture
def contacted(monkeypatch):
    """The hosts that this process looks up. Any but loopback is refused before anything is sent."""
    hosts, look_up = [], socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        hosts.append(host)
        if host != "127.0.0.1":
            raise socket.gaierror(f"{host} is not loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield hosts
    assert set(hosts) <= {"127.0.0.1"}


@pytest.fixture
def configure(monkeypatch):
    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"STAGEBOT_{name.removeprefix('STAGEBOT_')}", str(value))

    return configure


@pytest.fixture
def checkout(tmp_path):
    """The folder that the command runs in."""
    (tmp_path / "checkout/.git").mkdir(parents=True)
    (tmp_path / "checkout/test_lists").mkdir()
    return tmp_path / "checkout"


@pytest.fixture
def doctor(tmp_path, checkout, gpus, contacted, monkeypatch, capsys):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(checkout)
    # CI runs as root, which the doctor warns of.
    monkeypatch.setattr("bot.cli.doctor.settings._is_root", lambda: False)

    def doctor():
        status = main(["doctor", "--json"])
        report = Report(status, json.loads(capsys.readouterr().out))
        assert all(bool(found["fix"]) == (found["state"] != "ok") for found in report.findings)
        assert not [text for text in report.faults if "broke off" in text]
        return report

    return doctor


@pytest.fixture
def silent_server():
    """The address of a server that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr("bot.cli.doctor.command._TIMEOUT_SECONDS", 1)
