"""NVIDIA GPU names and their SM numbers. The SM is the compute capability: 9.0 is SM 90."""

import re

_NAMES_BY_SM = {
    70: "V100",
    75: "T4",
    80: "A100 A100X A30 A800",
    86: "A10 A10G A16 A40 RTXA6000 RTX3090",
    89: "L4 L20 L40 L40S RTX4080 RTX4090 RTX6000Ada",
    90: "H20 H100 H200 H800 GH200",
    100: "B100 B200 GB200",
    103: "B300 GB300",
    107: "GR100",
    120: "RTX5080 RTX5090 RTXPro6000 RTXPro6000D RTX6000D",
    121: "GB10",
}
GPU_SMS = {name: sm for sm, names in _NAMES_BY_SM.items() for name in names.split()}

# Pre-release boards report a chip name or an older product name, and some lists' conditions use those.
_ALSO_REPORTS = {
    "B200": ("B100",),
    "B300": ("GB110",),
    "GB300": ("GB110",),
    "RTX5080": ("GB203", "GeForce RTX 5080"),
    "RTX5090": ("GB202", "GeForce RTX 5090"),
    "RTXPro6000": ("RTX PRO 6000",),
}
# These GPUs ship only with a Grace (Arm) CPU.
_ARM = frozenset(("GH200", "GB200", "GB300", "GB10"))
_BY_UPPER = {name.upper(): name for name in GPU_SMS}
_MAX_NAME_WORDS = 3


def known_gpu(name: str) -> str | None:
    """Return the known GPU in a name such as `DGX_B200`, `H20-3e` or `NVIDIA RTX PRO 6000 Blackwell`."""
    words = re.findall(r"[A-Z0-9]+", name.upper())
    for start in range(len(words)):
        for length in range(_MAX_NAME_WORDS, 0, -1):
            if found := _BY_UPPER.get("".join(words[start : start + length])):
                return found
    return None


def sm_of(name: str) -> int | None:
    return GPU_SMS.get(known_gpu(name) or "")


def has_arm_host(name: str) -> bool:
    return known_gpu(name) in _ARM


def reported_names(name: str) -> tuple[str, ...]:
    """List the names that a list's `gpu` condition may use for this GPU."""
    known = known_gpu(name) or name
    return tuple(dict.fromkeys((name, name.replace("_", " "), known, *_ALSO_REPORTS.get(known, ()))))
