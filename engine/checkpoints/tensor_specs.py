"""The name, shape and dtype of each tensor of a model, as published and as repacked by `build`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from engine.checkpoints.quant_config import MXFP4, CheckpointQuant, Inputs, Scheme
from engine.checkpoints.shards import Header
from engine.config.model import ModelConfig
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo
from engine.quant.fp4 import MXFP4_GROUP, NVFP4_GROUP

# Dtypes, as safetensors names them.
FLOATS = ("BF16", "F16", "F32")
FP8 = ("F8_E4M3",)
BYTES = ("U8",)

# For each tensor of a packed linear layer, the dimension of its outputs and that of its inputs.
OUTPUT_DIMS = {"weight": 0, "weight_scale": 0, "bias": 0, "group_scales": 1}
INPUT_DIMS = {"weight": 1, "group_scales": 0}

# compressed-tensors' names for the tensors of an NVFP4 layer.
_GLOBAL_SCALE_NAMES = {
    "weight": "weight_packed",
    "weight_scale_2": "weight_global_scale",
    "input_scale": "input_global_scale",
}
_MAX_LISTED = 8


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    types: tuple[str, ...] = FLOATS

    def fits(self, shape: tuple[int, ...]) -> bool:
        # Producers differ on whether a scale is [] or [1], and [N] or [N, 1].
        return shape == self.shape or (len(self.shape) < 2 and shape == (*self.shape, 1))


@dataclass(frozen=True)
class ModuleSpec:
    """Tensors that are read together. A tensor's full name is `name` followed by its key."""

    name: str
    published: Mapping[str, TensorSpec]
    packed: Mapping[str, TensorSpec]
    scheme: Scheme | None = None
    is_linear: bool = False

    @property
    def algo(self) -> QuantAlgo | None:
        """The layout of the weight and its scales."""
        return self.scheme.weights if self.scheme else None

    def specs(self, packed: bool) -> Mapping[str, TensorSpec]:
        return self.packed if packed else self.published


def module_specs(
    config: ModelConfig, quant: CheckpointQuant, *, cache_scales: bool = True, quantized_head: bool = False
) -> list[ModuleSpec]:
    """The last two arguments say whether the files hold what `quant` allows but does not require."""
    vocabulary, hidden = config.vocab_size, config.hidden_size
    modules = [_plain("model.embed_tokens.", weight=TensorSpec((vocabulary, hidden)))]
    for index in range(config.layers):
        modules += _layer(f"model.layers.{index}.", config, quant, quant.fp8_kv_cache and cache_scales)
    modules.append(_norm("model.norm.", config))
    if not config.tied_embeddings:
        scheme = quant.scheme_of("lm_head") if quantized_head else None
        modules.append(_linear("lm_head.", vocabulary, hidden, False, scheme))
    return modules


def check_fits(config: ModelConfig, quant: CheckpointQuant, folder: Path) -> None:
    if any((scheme == MXFP4) != bool(config.experts) for scheme in quant.schemes):
        raise EngineError(
            f"{folder}: a model with experts runs unquantized or in MXFP4, and no other model in MXFP4"
        )


def check_tensors(found: Mapping[str, Header], wanted: Mapping[str, TensorSpec], folder: Path) -> None:
    """Raise unless the tensors `found` in the files are exactly those `wanted`."""
    problems = []
    for name, spec in wanted.items():
        if name not in found:
            problems.append(f"{name} is missing")
        elif found[name][0] not in spec.types or not spec.fits(found[name][1]):
            kind, shape = found[name]
            problems.append(f"{name} is {kind} {list(shape)}, not {spec.types[0]} {list(spec.shape)}")
    problems += [f"{name} is not used by this model" for name in found if name not in wanted]
    if problems:
        more = [f"and {len(problems) - _MAX_LISTED} more"] if len(problems) > _MAX_LISTED else []
        listed = "\n  ".join(problems[:_MAX_LISTED] + more)
        raise EngineError(f"{folder}: the tensors do not match the configuration:\n  {listed}")


def _layer(
    prefix: str, config: ModelConfig, quant: CheckpointQuant, cache_scales: bool
) -> Iterator[ModuleSpec]:
    hidden, mlp = config.hidden_size, config.mlp_size
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size

    def linear(name: str, outputs: int, inputs: int, bias: bool) -> ModuleSpec:
        return _linear(f"{prefix}{name}.", outputs, inputs, bias, quant.scheme_of(prefix + name))

    yield _norm(f"{prefix}input_layernorm.", config)
    yield linear("self_attn.q_proj", queries, hidden, config.qkv_bias)
    yield linear("self_attn.k_proj", keys, hidden, config.qkv_bias)
    yield linear("self_attn.v_proj", keys, hidden, config.qkv_bias)
    yield linear("self_attn.o_proj", hidden, queries, config.attention_out_bias)
    if config.head_norms:
        for name in ("q_norm", "k_norm"):
            yield _plain(f"{prefix}self_attn.{name}.", weight=TensorSpec((config.head_size,)))
    extras = {"sinks": TensorSpec((config.heads,))} if config.sinks else {}
    if cache_scales:
        extras |= {"k_proj.k_scale": TensorSpec(()), "v_proj.v_scale": TensorSpec(())}
    yield _plain(f"{prefix}self_attn.", **extras)
    yield _norm(f"{prefix}post_attention_layernorm.", config)
    if config.experts:
        yield linear("mlp.router", config.experts, hidden, True)
        for name, n, k in (("gate_up_proj", 2 * mlp, hidden), ("down_proj", hidden, mlp)):
            experts = _mxfp4_experts if quant.schemes else _dense_experts
            yield experts(f"{prefix}mlp.experts.{name}", config.experts, n, k)
        return
    if config.activation.gated:
        yield linear("mlp.gate_proj", mlp, hidden, config.mlp_bias)
    yield linear("mlp.up_proj", mlp, hidden, config.mlp_bias)
    yield linear("mlp.down_proj", hidden, mlp, config.mlp_bias)


def _plain(name: str, **specs: TensorSpec) -> ModuleSpec:
    return ModuleSpec(name, specs, specs)


def _norm(name: str, config: ModelConfig) -> ModuleSpec:
    vector = TensorSpec((config.hidden_size,))
    return _plain(name, weight=vector, bias=vector) if config.centered_norm else _plain(name, weight=vector)


def _linear(name: str, n: int, k: int, bias: bool, scheme: Scheme | None) -> ModuleSpec:
    scalar, row = TensorSpec(()), TensorSpec((n,))
    common = {"bias": row} if bias else {}
    if scheme and scheme.inputs is Inputs.STORED_SCALE:
        common["input_scale"] = scalar
    if scheme is None:
        published = packed = {"weight": TensorSpec((n, k))}
    elif scheme.weights is QuantAlgo.NVFP4:
        groups, codes = _groups(name, k, NVFP4_GROUP), TensorSpec((n, k // 2), BYTES)
        published = {"weight": codes, "weight_scale": TensorSpec((n, groups), FP8), "weight_scale_2": scalar}
        packed = {"weight": codes, "group_scales": TensorSpec((groups, n), BYTES), "weight_scale": row}
    else:
        packed = {"weight": TensorSpec((n, k), FP8), "weight_scale": row}
        published = packed | {"weight_scale": scalar} if scheme.weights is QuantAlgo.FP8 else packed
    renamed = _GLOBAL_SCALE_NAMES if scheme and scheme.global_scales else {}
    published = {renamed.get(key, key): spec for key, spec in (published | common).items()}
    return ModuleSpec(name, published, packed | common, scheme, is_linear=True)


def _mxfp4_experts(name: str, e: int, n: int, k: int) -> ModuleSpec:
    groups, row = _groups(f"{name}_", k, MXFP4_GROUP), TensorSpec((e, n))
    published = {"blocks": TensorSpec((e, n, groups, 16), BYTES), "scales": TensorSpec((e, n, groups), BYTES)}
    packed = {"weight": TensorSpec((e, n, k // 2), BYTES), "group_scales": TensorSpec((e, groups, n), BYTES)}
    return ModuleSpec(
        f"{name}_", published | {"bias": row}, packed | {"weight_scale": row, "bias": row}, MXFP4
    )


def _dense_experts(name: str, e: int, n: int, k: int) -> ModuleSpec:
    """The weight has the module's own name."""
    return _plain(name, **{"": TensorSpec((e, k, n)), "_bias": TensorSpec((e, n))})


def _groups(name: str, inputs: int, group: int) -> int:
    if inputs % group:
        raise EngineError(f"{name[:-1]} has {inputs} inputs, which FP4 groups of {group} do not divide")
    return inputs // group
