"""`stagebot run` from the stage table to a real Slurm and back."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import bot
from tests.fakes.gpus import H100
from tests.pipelines.worker.job_harness import QUICK_PYTEST, commit

pytestmark = pytest.mark.slow

TABLE = """
version: 1
platforms:
  cpu: {}
  h100: {gpu: H100, sm: 90, label: main}
  b200: {gpu: B200, sm: 100, label: absent}
stages:
  - {name: CPU-Build, kind: build, platform: cpu, run: echo built > made, artifacts: [made]}
  - {name: H100-PyTorch, platform: h100, list: l0, gpus: 4, nodes: 2}
  - {name: B200-PyTorch, platform: b200, list: l0}
"""
TEST = """
import os
def test_a():
    assert open("made").read() == "built\\n"
    given = [os.environ[f"SLURM_{name}"] for name in ("NNODES", "GPUS_ON_NODE", "CPUS_ON_NODE")]
    assert given == ["2", "2", "6"]
"""


def test_a_stage_gets_its_nodes_and_gpus_and_the_settings_options(cluster, gpus, tmp_path, monkeypatch):
    gpus.install(H100, H100)
    files = {
        "pytest.ini": QUICK_PYTEST,
        "test_lists/stages.yml": TABLE,
        "test_lists/test-db/l0.yml": "version: 0.0.1\nl0:\n- condition: {}\n  tests: [test_a.py]\n",
        "tests/test_a.py": TEST,
    }
    commit(tmp_path / "project", files)
    monkeypatch.setenv("PYTHONPATH", str(Path(bot.__file__).parent.parent))
    monkeypatch.setenv("STAGEBOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STAGEBOT_EXECUTOR", "slurm")
    monkeypatch.setenv("STAGEBOT_SLURM_OPTIONS", "--cpus-per-gpu=3 --comment='two words'")
    command = [sys.executable, "-m", "bot", "run", "--json", "--add-multi-gpu-test"]
    run = subprocess.run(command, cwd=tmp_path / "project", capture_output=True, text=True, timeout=120)

    assert run.returncode == 0, run.stderr
    assert {stage["name"]: stage["state"] for stage in json.loads(run.stdout)["stages"]} == {
        "CPU-Build": "passed",
        "H100-PyTorch-1": "passed",
        "B200-PyTorch-1": "not_run",
    }
