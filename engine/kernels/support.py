"""Which kernel implements each feature on each SM (CUDA compute capability). `build` and `info` read this.

It is a table and not a minimum SM, because a newer GPU does not always have an older one's features.
"""

from enum import StrEnum

from engine.errors import EngineError

SMS = (80, 86, 89, 90, 100, 103, 120, 121)

# The most shared memory that one thread block can use.
SHARED_MEMORY_KB = {80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}


class Feature(StrEnum):
    DENSE = "dense"
    FP8 = "fp8"
    FP8_ROWWISE = "fp8_rowwise"
    NVFP4 = "nvfp4"
    MXFP4_W4A16 = "mxfp4_w4a16"
    MXFP4_W4A8 = "mxfp4_w4a8"
    ATTENTION = "attention"
    FP8_KV_CACHE = "fp8_kv_cache"
    EARLY_LAUNCH = "early_launch"


class Kernel(StrEnum):
    REFERENCE = "reference"  # plain torch
    SKINNY = "skinny"  # `skinny_matmul` for a few tokens, and cuBLAS for many
    CUBLAS = "cublas"
    FP4 = "fp4"  # `fp4_matmul`
    FLASH = "flash"  # `prefill_attention` and `decode_attention`
    PDL = "pdl"  # programmatic dependent launch: a kernel starts while the one before it ends


_S, _C, _4, _F, _P = Kernel.SKINNY, Kernel.CUBLAS, Kernel.FP4, Kernel.FLASH, Kernel.PDL
# fmt: off
_TABLE: dict[Feature, tuple[Kernel | None, ...]] = {
    #                      80    86    89    90  100 103 120 121
    Feature.DENSE:        (_S,   _S,   _S,   _S, _C, _C, _C, _C),
    Feature.FP8:          (None, None, _S,   _S, _C, _C, _C, _C),
    Feature.FP8_ROWWISE:  (None, None, _S,   _S, _S, _S, _S, _S),
    Feature.NVFP4:        (_4,   _4,   _4,   _4, _4, _4, _4, _4),
    Feature.MXFP4_W4A16:  (_4,   _4,   _4,   _4, _4, _4, _4, _4),
    Feature.MXFP4_W4A8:   (None, None, _4,   _4, _4, _4, _4, _4),
    Feature.ATTENTION:    (_F,   _F,   _F,   _F, _F, _F, _F, _F),
    Feature.FP8_KV_CACHE: (None, None, _F,   _F, _F, _F, _F, _F),
    Feature.EARLY_LAUNCH: (None, None, None, _P, _P, _P, _P, _P),
}
# fmt: on

# What happens where the table has no kernel. If the user asked for the feature, that is an error instead.
FALLBACKS = {
    Feature.FP8: "weights are widened to the model's dtype",
    Feature.FP8_ROWWISE: "weights are widened to the model's dtype",
    Feature.MXFP4_W4A8: "refused; experts run as W4A16 unless it is asked for",
    Feature.FP8_KV_CACHE: "the cache holds the model's dtype",
    Feature.EARLY_LAUNCH: "kernels run strictly in turn",
}


def kernel_for(feature: Feature, sm: int | None) -> Kernel | None:
    """Return the kernel for `feature` on `sm`, or None if there is none. An `sm` of None is the CPU."""
    if sm is None:
        return Kernel.REFERENCE
    if sm not in SMS:
        raise EngineError(f"the engine has no kernels for SM {sm}; it has them for {_listed(SMS)}")
    return _TABLE[feature][SMS.index(sm)]


def why_unsupported(feature: Feature, sm: int) -> str:
    """Say why `sm` lacks `feature`, and which SMs have it."""
    cause = "dependent launch" if feature is Feature.EARLY_LAUNCH else "FP8 arithmetic"
    having = tuple(other for other in SMS if kernel_for(feature, other))
    return f"SM {sm} has no {cause}, so {feature} runs only on SM {_listed(having)}"


def describe_table() -> str:
    """Return the table as `stagebot-engine info` prints it."""
    rows = [("feature", *(f"sm{sm}" for sm in SMS))]
    rows += [(feature, *(kernel or "-" for kernel in kernels)) for feature, kernels in _TABLE.items()]
    rows.append(("shared KB", *(str(SHARED_MEMORY_KB[sm]) for sm in SMS)))
    lines = [(f"{row[0]:14}" + "".join(f"{cell:8}" for cell in row[1:])).rstrip() for row in rows]
    notes = [f"  {feature}: {fallback}" for feature, fallback in FALLBACKS.items()]
    return "\n".join([*lines, "", "Where there is no kernel:", *notes])


def _listed(sms: tuple[int, ...]) -> str:
    return ", ".join(map(str, sms))
