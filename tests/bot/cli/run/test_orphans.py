"""A `stagebot run` that is killed, seen from the pages of a real `stagebot serve`."""

import re

import requests

from tests.bot.cli.checkout import Checkout, actions_of
from tests.bot.cli.run.test_command import CPU_ONLY, SMALL
from tests.bot.project import TABLE
from tests.bot.service_harness import wait_until


def test_its_job_is_collected_and_its_waiting_job_is_dropped(tmp_path):
    started, go = tmp_path / "started", tmp_path / "go"
    test = f"import os, time\ndef test_it():\n    open({str(started)!r}, 'a')\n"
    test += f"    while not os.path.exists({str(go)!r}):\n        time.sleep(0.05)\n"
    table = CPU_ONLY + "  - {name: CPU-Later, platform: cpu, run: 'true'}\n"
    checkout = Checkout(tmp_path, SMALL | {TABLE: table, "tests/test_core.py": test})
    run = checkout.start("run", STAGEBOT_MAX_JOBS="1")
    wait_until(started.exists)
    server = checkout.start("serve", "--port", "0")
    try:
        port = next(
            found[1] for line in server.stderr if (found := re.search(r"listening .* port (\d+)", line))
        )

        def get(path):
            return requests.get(f"http://127.0.0.1:{port}{path}", timeout=60)

        def stages():
            return {stage["name"]: stage["state"] for stage in get("/api/v1/pipelines/1").json()["stages"]}

        # While its terminal lives, and while its job really runs, the pipeline is left alone.
        assert stages() == {"CPU-PyTorch-1": "running", "CPU-Later": "planned"}
        run.kill()
        run.communicate()
        assert "CPU-PyTorch-1" in get("/queue").text
        go.touch()

        wait_until(lambda: "CPU-" not in get("/queue").text)
        assert stages() == {"CPU-PyTorch-1": "passed", "CPU-Later": "aborted"}
        assert get("/api/v1/pipelines/1").json()["pipeline"]["state"] == "aborted"
    finally:
        go.touch()
        for process in (run, server):
            process.terminate()
        server.communicate()
    assert actions_of(checkout.json("plan", "--stage-list", "CPU-PyTorch", status=0)) == {"reused"}
