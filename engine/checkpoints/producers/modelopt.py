"""NVIDIA's ModelOpt, which writes the same facts to `config.json` and to `hf_quant_config.json`."""

from engine.checkpoints.producers.common import (
    BLOCK_FP8,
    check_fp8_cache,
    read_groups,
    read_patterns,
    read_targets,
    refuse_format,
)
from engine.checkpoints.quant_config import SCHEMES, CheckpointQuant, Scheme
from engine.config.fields import Fields
from engine.quant.algo_names import QuantAlgo
from engine.quant.fp4 import NVFP4_GROUP

_ALGOS = (QuantAlgo.FP8, QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, QuantAlgo.NVFP4, QuantAlgo.W4A16_NVFP4)
# Parts of the names of algorithms that the engine does not run.
_REFUSED = {"AWQ": "AWQ", "GPTQ": "GPTQ", "FP8_PB": BLOCK_FP8, "FP8_BLOCK": BLOCK_FP8}


def read(fields: Fields) -> CheckpointQuant:
    if "quantization" in fields:
        fields = fields.section("quantization")
    cache_key = fields.first_of("kv_cache_quant_algo", "kv_cache_scheme")
    if isinstance(fields.values.get(cache_key), dict):
        check_fp8_cache(fields.section(cache_key))
    elif cache_key in fields:
        fields.choice(cache_key, ("FP8",))
    # An export may quantize only the KV cache.
    targets = () if cache_key in fields and "quant_algo" not in fields else _targets(fields)
    exclude = read_patterns(fields, fields.first_of("exclude_modules", "ignore"))
    return CheckpointQuant(targets, exclude, fp8_kv_cache=cache_key in fields)


def _targets(fields: Fields) -> tuple[tuple[str, Scheme], ...]:
    if fields.get("quant_algo", str).upper() == "MIXED_PRECISION":
        layers = fields.section("quantized_layers")
        return tuple((name, _scheme(layers.section(name))) for name in sorted(layers.values))
    scheme = _scheme(fields)
    return read_targets((group, scheme) for group in read_groups(fields)) or (("*", scheme),)


def _scheme(fields: Fields) -> Scheme:
    for part, name in _REFUSED.items():
        if part in fields.get("quant_algo", str).upper():
            refuse_format(fields, "quant_algo", name)
    scheme = SCHEMES[QuantAlgo(fields.choice("quant_algo", _ALGOS))]
    if scheme.weights is QuantAlgo.NVFP4 and fields.count("group_size", NVFP4_GROUP) != NVFP4_GROUP:
        fields.refuse("group_size", f"must be {NVFP4_GROUP}")
    for key in ("has_zero_point", "pre_quant_scale"):
        if fields.flag(key, False):
            fields.refuse(key, "must be false")
    return scheme
