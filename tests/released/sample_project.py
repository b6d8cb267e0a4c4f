"""The repository on which a release is used while it is recorded."""

STAGES = """\
version: 1
tests_root: tests
platforms:
  cpu: {label: cpu}
  h100: {gpu: H100, sm: 90, label: gpu-h100, environment: image-1}
  b200: {gpu: B200, optional: true}
stages:
  - name: CPU-Build
    kind: build
    platform: cpu
    run: mkdir dist; cp lib/core.py dist/core.whl
    artifacts: ["dist/*.whl"]
  - {name: H100-PyTorch, platform: h100, list: l0_gpu, timeout: 30}
  - {name: H100-PyTorch-Post-Merge, platform: h100, list: l0_gpu, setup: test -d lib}
  - {name: DGX_H100-2_GPUs-PyTorch, platform: h100, list: l0_multi_gpu}
  - {name: B200-PyTorch, platform: b200, list: l0_gpu, shards: 2}
models:
  llama: ["*llama*"]
multi_gpu_paths: [lib/parallel.py]
inputs:
  - {paths: ["*.md"], affects: []}
  - {paths: [lib/llama.py], affects: [test_llama.py, test_parallel.py]}
"""

GPU_LIST = """\
version: 0.0.1
l0_gpu:
- condition:
    ranges: {system_gpu_count: {gte: 1, lte: 1}}
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - test_core.py -k "not slow" TIMEOUT (10)
  - test_llama.py
- condition:
    wildcards: {gpu: ["*h100*"]}
    terms: {stage: post_merge}
  tests:
  - test_long.py ISOLATION
"""

WAIVERS = """\
# stagebot waivers version: 1
full:sm90/test_core.py::test_fixed SKIP (https://example.org/bug/1) owner=@maintainer expires=2099-01-01
model:llama/test_llama.py::test_scale XFAIL (wrong scale) error="max error"  # since the first release
"""

TEST_CORE = """\
import os
from pathlib import Path

import pytest


def test_fixed():
    assert Path("dist/core.whl").is_file()


def test_flaky():
    signal = Path(os.environ["SIGNALS"], "fail-once")
    if signal.exists():
        signal.unlink()
        raise ConnectionError("the link dropped")


@pytest.mark.skip(reason="no weights")
def test_weights():
    raise NotImplementedError
"""

TEST_LLAMA = """\
import os
import time
from pathlib import Path

from lib import llama


def test_works():
    while Path(os.environ["SIGNALS"], "wait").exists():
        time.sleep(0.1)
    assert llama.WORKS, "it broke \\N{EM DASH} badly"


def test_scale():
    raise ValueError("max error 0.5")
"""

TEST_PARALLEL = """\
from pathlib import Path


def test_the_build_arrives():
    assert Path("dist/core.whl").read_text() == Path("lib/core.py").read_text()
"""

FILES = {
    "test_lists/stages.yml": STAGES,
    "test_lists/waives.txt": WAIVERS,
    "test_lists/test-db/l0_gpu.yml": GPU_LIST,
    "test_lists/test-db/l0_multi_gpu.yml": (
        "version: 0.0.1\nl0_multi_gpu:\n- condition: {}\n  tests:\n  - test_parallel.py\n"
    ),
    "lib/core.py": "SIZE = 1\n",
    "lib/llama.py": "WORKS = True\n",
    "lib/parallel.py": "RANKS = 2\n",
    "tests/test_core.py": TEST_CORE,
    "tests/test_llama.py": TEST_LLAMA,
    "tests/test_long.py": "from lib import core\n\n\ndef test_size():\n    assert core.SIZE == 1\n",
    "tests/test_parallel.py": TEST_PARALLEL,
    "README.md": "A project.\n",
}
BROKEN = {"lib/llama.py": "WORKS = False\n"}


def edited(note):
    return {"lib/llama.py": f"WORKS = True  # {note}\n"}
