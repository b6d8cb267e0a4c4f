"""Chooses the kernel for each feature that a model uses, before any weight is read."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import StrictBool

from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.quant_config import MXFP4, CheckpointQuant, Inputs, Scheme
from engine.config.validation import Schema
from engine.errors import EngineError
from engine.kernels.support import FALLBACKS, Feature, Kernel, kernel_for, why_unsupported
from engine.quant.algo_names import QuantAlgo


def feature_of(scheme: Scheme) -> Feature:
    """Return the feature that a linear layer needs to run as it was quantized."""
    if scheme.weights is QuantAlgo.NVFP4:
        return Feature.NVFP4
    # FP8 weights with unquantized inputs are widened when they are loaded.
    features = {Inputs.STORED_SCALE: Feature.FP8, Inputs.PER_TOKEN: Feature.FP8_ROWWISE}
    return features.get(scheme.inputs, Feature.DENSE)


class PlanOptions(Schema):
    """The user's choices. None picks the default. True is an error if the GPU lacks the feature."""

    quantize_activations: StrictBool | None = None
    fp8_kv_cache: StrictBool | None = None
    use_custom_cublas_mm: StrictBool | None = None


@dataclass(frozen=True)
class KernelPlan:
    # None means the CPU, where everything runs in plain torch.
    sm: int | None
    options: PlanOptions
    kernels: dict[Feature, Kernel]
    quantize_activations: bool
    fallbacks: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"options": self.options.model_dump()}

    def describe(self) -> str:
        target = "the CPU" if self.sm is None else f"SM {self.sm}"
        kernels = [f"  {feature}: {kernel}" for feature, kernel in self.kernels.items()]
        fallbacks = [f"Fallback: {fallback}" for fallback in self.fallbacks]
        return "\n".join([f"Plan for {target}:", *kernels, *fallbacks])


def make_plan(quant: CheckpointQuant, sm: int | None, options: PlanOptions) -> KernelPlan:
    kernels: dict[Feature, Kernel] = {}
    fallbacks = []

    def use(feature: Feature, required: bool | None = None) -> bool:
        kernel = kernel_for(feature, sm)
        if kernel is not None:
            kernels[feature] = kernel
        elif sm is not None:
            if required:
                raise EngineError(why_unsupported(feature, sm))
            fallbacks.append(f"{why_unsupported(feature, sm)}; {FALLBACKS[feature]}")
        return kernel is not None

    use(Feature.DENSE)
    use(Feature.ATTENTION)
    requested = options.quantize_activations
    if MXFP4 in quant.schemes:
        activations = bool(requested)
        use(Feature.MXFP4_W4A8 if requested else Feature.MXFP4_W4A16, required=True)
    else:
        for feature in dict.fromkeys(map(feature_of, quant.schemes)):
            # FP4 weights always need their kernel. FP8 weights need theirs only with FP8 activations.
            if requested is not False or feature is Feature.NVFP4:
                use(feature, requested)
        with_inputs = [scheme for scheme in quant.schemes if scheme.inputs is not Inputs.UNQUANTIZED]
        if requested and not with_inputs:
            raise EngineError("quantize_activations needs a checkpoint with quantized activations, or MXFP4")
        activations = requested is not False and any(feature_of(scheme) in kernels for scheme in with_inputs)
    if options.fp8_kv_cache or (options.fp8_kv_cache is None and quant.fp8_kv_cache):
        use(Feature.FP8_KV_CACHE, options.fp8_kv_cache)
    if sm is not None and options.use_custom_cublas_mm is not None:
        for feature in kernels.keys() & {Feature.DENSE, Feature.FP8, Feature.FP8_ROWWISE}:
            kernels[feature] = Kernel.CUBLAS if options.use_custom_cublas_mm else Kernel.SKINNY
    return KernelPlan(sm, options, kernels, activations, tuple(fallbacks))


def plan_for(checkpoint: Checkpoint, sm: int | None, options: PlanOptions) -> KernelPlan:
    """Return the plan for running `checkpoint` on `sm`. A built engine's stored options are the defaults."""
    stored = checkpoint.built_plan
    if stored is None:
        return make_plan(checkpoint.quant, sm, options)
    if sm is not None and stored.count("sm", sm) != sm:
        raise EngineError(
            f"{checkpoint.folder}: was built for SM {stored.count('sm')}, and this GPU is SM {sm}; "
            f"build it again with --sm {sm}"
        )
    defaults = stored.get("options", PlanOptions, PlanOptions())
    return make_plan(checkpoint.quant, sm, defaults.model_copy(update=options.model_dump(exclude_none=True)))
