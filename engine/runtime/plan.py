"""The plan: which kernel serves each feature that a model uses, settled before any weight is read."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from engine.checkpoints.fields import Fields
from engine.checkpoints.folder import Checkpoint
from engine.checkpoints.quant_config import QuantConfig
from engine.errors import EngineError
from engine.kernels.support import FALLBACKS, Feature, Kernel, kernel_for, why_missing
from engine.quant.algo import QuantAlgo

_LINEAR_FEATURES = {
    QuantAlgo.FP8: Feature.FP8,
    QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN: Feature.FP8_ROWWISE,
    QuantAlgo.NVFP4: Feature.NVFP4,
}


@dataclass(frozen=True)
class Options:
    """The user's choices. None leaves one to the checkpoint and the table; True is met or refused."""

    quantize_activations: bool | None = None
    fp8_kv_cache: bool | None = None
    use_custom_cublas_mm: bool | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not isinstance(value, bool):
                raise EngineError(f"{name} must be True, False or None, not {value!r}")

    @classmethod
    def recorded(cls, plan: Fields) -> "Options":
        options = plan.section("options")
        return cls(**{f.name: options.flag(f.name) for f in fields(cls) if f.name in options})

    def over(self, defaults: "Options") -> "Options":
        return replace(defaults, **{name: value for name, value in asdict(self).items() if value is not None})


@dataclass(frozen=True)
class Plan:
    # None is the CPU, where everything runs in plain torch.
    sm: int | None
    options: Options
    kernels: dict[Feature, Kernel]
    quantize_activations: bool
    fallbacks: tuple[str, ...]

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        target = "the CPU" if self.sm is None else f"SM {self.sm}"
        lines = [
            f"Plan for {target}:",
            *(f"  {feature}: {kernel}" for feature, kernel in self.kernels.items()),
        ]
        return "\n".join(lines + [f"Fallback: {fallback}" for fallback in self.fallbacks])


def make_plan(quant: QuantConfig, sm: int | None, options: Options) -> Plan:
    kernels: dict[Feature, Kernel] = {}
    fallbacks = []

    def use(feature: Feature, demanded: bool | None = None) -> bool:
        kernel = kernel_for(feature, sm)
        if kernel is not None:
            kernels[feature] = kernel
        elif sm is not None:
            if demanded:
                raise EngineError(why_missing(feature, sm))
            fallbacks.append(f"{why_missing(feature, sm)}; {FALLBACKS[feature]}")
        return kernel is not None

    use(Feature.DENSE)
    use(Feature.ATTENTION)
    wish = options.quantize_activations
    if quant.algo is None:
        if wish:
            raise EngineError("quantize_activations needs a quantized checkpoint, and this one is not")
        activations = False
    elif quant.algo is QuantAlgo.W4A16_MXFP4:
        activations = bool(wish)
        use(Feature.MXFP4_W4A8 if wish else Feature.MXFP4_W4A16, demanded=True)
    else:
        # FP4 weights stay packed whatever the activations are; FP8 weights need FP8 activations.
        needs_kernel = wish is not False or quant.algo is QuantAlgo.NVFP4
        activations = needs_kernel and use(_LINEAR_FEATURES[quant.algo], wish) and wish is not False
    if options.fp8_kv_cache or (options.fp8_kv_cache is None and quant.fp8_kv_cache):
        use(Feature.FP8_KV_CACHE, options.fp8_kv_cache)
    if sm is not None and options.use_custom_cublas_mm is not None:
        for feature in kernels.keys() & {Feature.DENSE, Feature.FP8, Feature.FP8_ROWWISE}:
            kernels[feature] = Kernel.CUBLAS if options.use_custom_cublas_mm else Kernel.SKINNY
    return Plan(sm, options, kernels, activations, tuple(fallbacks))


def plan_for(checkpoint: Checkpoint, sm: int | None, options: Options) -> Plan:
    """Return the plan for running `checkpoint` on `sm`. An engine's recorded options are the defaults."""
    recorded = checkpoint.built_plan
    if recorded is None:
        return make_plan(checkpoint.quant, sm, options)
    if sm is not None and recorded.count("sm", sm) != sm:
        raise EngineError(
            f"{checkpoint.folder}: was built for SM {recorded.count('sm')}, and this GPU is SM {sm}; "
            f"build it again with --sm {sm}"
        )
    return make_plan(checkpoint.quant, sm, options.over(Options.recorded(recorded)))
