"""Reads how a checkpoint is quantized, as ModelOpt, compressed-tensors and GPT-OSS each record it."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from engine.config.fields import Fields
from engine.quant.algo_names import QuantAlgo

_DENSE_ALGOS = (QuantAlgo.FP8, QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, QuantAlgo.NVFP4)


@dataclass(frozen=True)
class CheckpointQuant:
    algo: QuantAlgo | None = None
    # Whether the checkpoint holds scales for an FP8 KV cache.
    fp8_kv_cache: bool = False
    # Modules left unquantized, with their submodules: globs, or regular expressions after "re:".
    exclude: tuple[str, ...] = ()

    def algo_of(self, module: str) -> QuantAlgo | None:
        """Return how the dense linear layer `module` is stored. Not for the embeddings or `lm_head`."""
        if self.algo not in _DENSE_ALGOS or any(covers(pattern, module) for pattern in self.exclude):
            return None
        return self.algo


def read_quant_config(config: Fields, modelopt_file: Fields) -> CheckpointQuant:
    """Read `config.json` and ModelOpt's `hf_quant_config.json`. If both name an algorithm, it must match."""
    inline = _read_inline(config.section("quantization_config"))
    if not modelopt_file.values:
        return inline
    separate = _read_modelopt(modelopt_file.section("quantization"))
    if inline.algo is not None and inline.algo != separate.algo:
        cause = f"is {separate.algo}, but config.json has {inline.algo}"
        modelopt_file.refuse("quantization.quant_algo", cause)
    return separate


def _read_inline(fields: Fields) -> CheckpointQuant:
    if not fields.values:
        return CheckpointQuant()
    default = "modelopt" if "quant_algo" in fields else None
    method = fields.choice("quant_method", ("modelopt", "compressed-tensors", "mxfp4"), default)
    if method == "mxfp4":
        return CheckpointQuant(QuantAlgo.W4A16_MXFP4)
    return _read_modelopt(fields) if method == "modelopt" else _read_compressed_tensors(fields)


def _read_modelopt(fields: Fields) -> CheckpointQuant:
    cache_key = fields.first_of("kv_cache_quant_algo", "kv_cache_scheme")
    if isinstance(fields.values.get(cache_key), dict):
        _require_fp8(fields.section(cache_key))
    elif cache_key in fields:
        fields.choice(cache_key, ("FP8",))
    # An export may quantize only the KV cache.
    only_cache = cache_key in fields and "quant_algo" not in fields
    algo = None if only_cache else QuantAlgo(fields.choice("quant_algo", _DENSE_ALGOS))
    if algo is QuantAlgo.NVFP4 and fields.count("group_size", 16) != 16:
        fields.refuse("group_size", "must be 16")
    exclude = _patterns(fields, fields.first_of("exclude_modules", "ignore"))
    return CheckpointQuant(algo, cache_key in fields, exclude)


def _read_compressed_tensors(fields: Fields) -> CheckpointQuant:
    fields.choice("format", ("float-quantized",))
    if "kv_cache_scheme" in fields:
        fields.refuse("kv_cache_scheme", "is not supported in a compressed-tensors checkpoint")
    groups = fields.section("config_groups")
    if len(groups.values) != 1:
        fields.refuse("config_groups", f"must hold one group, not {len(groups.values)}")
    group = groups.section(next(iter(groups.values)))
    weights, inputs = group.section("weights"), group.section("input_activations")
    _require_fp8(weights)
    _require_fp8(inputs)
    rowwise = weights.choice("strategy", ("channel", "tensor")) == "channel"
    inputs.choice("strategy", ("token" if rowwise else "tensor",))
    if inputs.flag("dynamic", False) != rowwise:
        inputs.refuse("dynamic", "must be true with scales by token, and false with one scale a tensor")
    algo = QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN if rowwise else QuantAlgo.FP8
    return CheckpointQuant(algo, exclude=_patterns(fields, "ignore"))


def _require_fp8(scheme: Fields) -> None:
    scheme.choice("type", ("float",))
    if scheme.count("num_bits") != 8:
        scheme.refuse("num_bits", "must be 8")


def _patterns(fields: Fields, key: str) -> tuple[str, ...]:
    patterns: tuple[str, ...] = fields.get(key, tuple[str, ...], ())
    for pattern in patterns:
        try:
            covers(pattern, "")
        except re.error as error:
            fields.refuse(key, f"holds {pattern!r}, which is not a regular expression: {error}")
    return patterns


def covers(pattern: str, module: str) -> bool:
    """Whether `pattern` matches `module` or a module that contains it."""
    if pattern.startswith("re:"):
        return re.match(pattern[3:], module) is not None
    return fnmatchcase(module, pattern) or fnmatchcase(module, f"{pattern}.*")
