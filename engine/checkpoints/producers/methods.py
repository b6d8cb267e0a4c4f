"""Finds a checkpoint's quantization config, and hands it to the reader for its `quant_method`."""

from collections.abc import Callable
from dataclasses import replace

from engine.checkpoints.producers import compressed_tensors, fp8, modelopt
from engine.checkpoints.producers.common import refuse_format
from engine.checkpoints.quant_config import CheckpointQuant
from engine.config.fields import Fields
from engine.quant.algo_names import QuantAlgo

_READERS: dict[str, Callable[[Fields], CheckpointQuant]] = {
    "modelopt": modelopt.read,
    "compressed-tensors": compressed_tensors.read,
    "fp8": fp8.read_per_tensor,
    "fbgemm_fp8": fp8.read_fbgemm,
    "mxfp4": lambda _: CheckpointQuant.uniform(QuantAlgo.W4A16_MXFP4),
}
_REFUSED = {"awq": "AWQ", "gptq": "GPTQ", "bitsandbytes": "bitsandbytes' formats"}


def read_quant_config(config: Fields, modelopt_file: Fields) -> CheckpointQuant:
    """Read `config.json` and ModelOpt's `hf_quant_config.json`. If both quantize weights, they must agree."""
    # compressed-tensors once used the second name.
    inline = _read_inline(config.section(config.first_of("quantization_config", "compression_config")))
    if not modelopt_file.values:
        return inline
    separate = modelopt.read(modelopt_file)
    if inline.targets and separate.targets and set(inline.schemes) != set(separate.schemes):
        cause = f"is {separate.algo or 'mixed'}, but config.json has {inline.algo or 'another format'}"
        modelopt_file.refuse("quantization.quant_algo", cause)
    if separate.targets:
        return replace(separate, targets=inline.targets or separate.targets)
    return replace(inline, fp8_kv_cache=separate.fp8_kv_cache)


def _read_inline(fields: Fields) -> CheckpointQuant:
    if not fields.values:
        return CheckpointQuant()
    if name := _REFUSED.get(fields.get("quant_method", str, "").lower()):
        refuse_format(fields, "quant_method", name)
    if fields.values.get("transform_config"):
        fields.refuse("transform_config", "is not supported: the engine does not rotate activations")
    default = "modelopt" if "quant_algo" in fields or "quantization" in fields else None
    return _READERS[fields.choice("quant_method", tuple(_READERS), default)](fields)
