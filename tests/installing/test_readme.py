"""The README's commands, taken from its text."""

import json
import re
import socket
import subprocess
import time
from contextlib import suppress

import pytest
import requests

from tests.installing.conftest import ROOT
from tests.installing.environments import MAKE_RUN_NEEDS, make_environment

pytestmark = pytest.mark.slow

README = (ROOT / "README.md").read_text()
FIRST_STEPS, QUESTIONS, OWN_REPOSITORY = re.findall(r"^```sh\n(.*?)^```", README, re.MULTILINE | re.DOTALL)
(EXAMPLE,) = re.findall(r"^```python\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def commands(block):
    return [line.partition("#")[0].strip() for line in block.splitlines()]


def front_page(command, cwd, shell):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    http = requests.Session()
    http.trust_env = False
    with subprocess.Popen([*command.split(), "--port", str(port)], cwd=cwd, env=shell.environment) as server:
        try:
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(requests.ConnectionError):
                    return http.get(f"http://127.0.0.1:{port}/", timeout=60)
                time.sleep(0.2)
        finally:
            server.terminate()
    pytest.fail(f"`{command}` never answered")


def test_in_a_fresh_clone(clone, shell):
    first, second, last = commands(FIRST_STEPS)
    # CI runs this in a fresh clone too, which also proves that `make` can fill an empty .venv.
    assert last == "make test"
    make_environment(clone / ".venv", MAKE_RUN_NEEDS)

    output = shell(first, clone)
    assert re.search(r"CPU-PyTorch-1\W+passed", output)
    assert set(re.findall(r"^\W*CPU-\S+\W+(\w+)", output, re.MULTILINE)) == {"passed"}
    again = shell(second, clone)
    assert re.search(r"CPU-PyTorch-1\W+reused", again)
    assert not re.search(r"CPU-\S+\W+passed", again)

    model = clone / "engine/models/nemotron.py"
    model.write_text(model.read_text() + "\nraise RuntimeError('a broken line')\n")
    plan, mapping, serve = commands(QUESTIONS)
    assert "engine/models/nemotron.py" in shell(plan, clone)
    assert "H100-PyTorch-1" in shell(mapping, clone)
    page = front_page(serve, clone, shell)
    assert page.status_code == 200
    assert set(re.findall(r"pipelines/(\d+)", page.text)) == {"1", "2"}

    shell("git checkout -q engine", clone)
    (clone.parent / "example.py").write_text(EXAMPLE)
    assert shell(".venv/bin/python ../example.py", clone).strip() == EXAMPLE.rpartition("# ")[2].strip()


def test_in_another_repository(clone, their_project, shell, tmp_path):
    # The one install that is left to download everything, in the newest releases and without constraints.
    shell(OWN_REPOSITORY.replace("~/", f"{tmp_path}/"), clone)

    status = json.loads(shell(f"{tmp_path}/stagebot-env/bin/stagebot status --json", their_project))
    assert status["gate"] == "success"
    assert [test["outcome"] for stage in status["stages"] for test in stage["tests"]] == ["passed"]
