"""The small repository that the bot's tests work on."""

STAGES = """\
version: 1
platforms:
  cpu: {}
  h100: {gpu: H100, sm: 90}
  b200: {gpu: B200, sm: 100, optional: true}
stages:
  - name: CPU-Build
    kind: build
    platform: cpu
    run: mkdir dist; cp lib/core.py dist/core.whl
    artifacts: ["dist/*.whl"]
  - {name: CPU-Sanity, kind: sanity, platform: cpu, run: "test -s dist/core.whl"}
  - {name: CPU-PyTorch, platform: cpu, list: l0_cpu}
  - {name: H100-PyTorch, platform: h100, list: l0_h100, shards: 2}
  - {name: H100-Triton, platform: h100, list: l0_h100}
  - {name: H100-PyTorch-Post-Merge, platform: h100, list: l0_h100}
  - {name: DGX_H100-2_GPUs-PyTorch, platform: h100, list: l0_dgx}
  - {name: DGX_H100-2_GPUs-PyTorch-Post-Merge, platform: h100, list: l0_dgx}
  - {name: B200-PyTorch, platform: b200, list: l0_b200}
models:
  llama: ["*llama*"]
multi_gpu_paths: [lib/parallel.py]
inputs:
  - {paths: ["docs/", "*.md", "tests/**/test_*.py"], affects: []}
  - {paths: [lib/llama.py], affects: [test_llama.py]}
  - {paths: [lib/moe.py], affects: [test_moe.py]}
"""


def listing(name, *blocks):
    """Write a test-db file. A block is a dict of terms and a list of entries."""
    text = f"version: 0.0.1\n{name}:\n"
    for terms, entries in blocks:
        pairs = ", ".join(f"{key}: {value}" for key, value in terms.items())
        text += f"- condition: {{terms: {{{pairs}}}}}\n  tests:\n" + "".join(f"  - {e}\n" for e in entries)
    return text


def h100_list(*entries):
    return listing(
        "l0_h100",
        ({"stage": "pre_merge", "backend": "pytorch"}, entries),
        ({"stage": "pre_merge", "backend": "triton"}, ["test_kernel.py"]),
        ({"stage": "post_merge"}, ["test_long.py"]),
    )


def _checks(module):
    return f"from lib import {module}\n\n\ndef test_it():\n    assert {module}.WORKS, 'it broke'\n"


TABLE = "test_lists/stages.yml"
WAIVERS = "test_lists/waives.txt"
CPU_LIST = "test_lists/test-db/l0_cpu.yml"
H100_LIST = "test_lists/test-db/l0_h100.yml"
BROKEN = "WORKS = False\n"

FILES = {
    TABLE: STAGES,
    WAIVERS: "",
    CPU_LIST: listing("l0_cpu", ({}, ["test_core.py"])),
    H100_LIST: h100_list("test_llama.py", "test_moe.py"),
    "test_lists/test-db/l0_dgx.yml": listing(
        "l0_dgx", ({"stage": "pre_merge"}, ["test_parallel.py"]), ({"stage": "post_merge"}, ["test_wide.py"])
    ),
    "test_lists/test-db/l0_b200.yml": listing("l0_b200", ({}, ["test_moe.py"])),
    **{f"lib/{name}.py": "WORKS = True\n" for name in ("core", "llama", "moe", "parallel")},
    **{f"tests/test_{name}.py": _checks(name) for name in ("core", "llama", "moe", "parallel")},
    **{f"tests/test_{name}.py": _checks("core") for name in ("kernel", "long", "wide")},
    "README.md": "A project.\n",
}

PRE_MERGE = ["CPU-Build", "CPU-Sanity", "CPU-PyTorch-1", "H100-PyTorch-1", "H100-PyTorch-2", "H100-Triton-1"]
MULTI_GPU = "DGX_H100-2_GPUs-PyTorch-1"
POST_MERGE = ["H100-PyTorch-Post-Merge-1", "DGX_H100-2_GPUs-PyTorch-Post-Merge-1"]


def edit(name, note="edited"):
    """Change one module without breaking it."""
    return {f"lib/{name}.py": f"WORKS = True  # {note}\n"}
