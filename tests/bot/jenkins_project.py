"""A repository for Jenkins: a build, and then three jobs."""

from tests.bot.project import listing

ENTRIES = ["test_core.py", "test_left.py", "test_right.py"]

FILES = {
    "test_lists/stages.yml": """\
version: 1
platforms:
  cpu: {}
  h100: {gpu: H100, sm: 90, label: gpu-h100}
stages:
  - {name: CPU-Build, kind: build, platform: cpu, run: make, artifacts: ["dist/*.whl"]}
  - {name: CPU-PyTorch, platform: cpu, list: l0_cpu}
  - {name: H100-PyTorch, platform: h100, list: l0_h100, shards: 2}
inputs:
  - {paths: ["*.md"], affects: []}
""",
    # Pull requests edit this. Were it new in each of them, the base's passes would hold for all.
    "lib.py": "",
    "test_lists/waives.txt": "",
    "test_lists/test-db/l0_cpu.yml": listing("l0_cpu", ({}, ENTRIES[:1])),
    "test_lists/test-db/l0_h100.yml": listing("l0_h100", ({}, ENTRIES[1:])),
    **{f"tests/{name}": "def test_it():\n    pass\n" for name in ENTRIES},
}
