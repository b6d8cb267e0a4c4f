"""The `quantization_config` in a saved transformer's config.json. See docs/engine/visual.md."""

from typing import Any

from engine.config.fields import Fields
from engine.quant.algo_names import QuantAlgo
from engine.visual.config import ALGORITHMS, QuantConfig

KEY = "quantization_config"
# diffusers refuses an unknown method, which stops it from loading FP8 weights without their scales.
_METHOD = "stagebot"
_VERSION = 1


def to_json(config: QuantConfig) -> dict[str, Any]:
    """Return the `quantization_config` of a model that was quantized this way."""
    return {
        "quant_method": _METHOD,
        "version": _VERSION,
        "quant_algo": str(config.quant_algo),
        "dynamic": False,
        "ignore": list(config.ignore),
    }


def saved_algo(model_config: Fields) -> QuantAlgo | None:
    """Return how this engine or ModelOpt quantized a saved transformer, or None if it is not quantized.

    The tensors' dtypes show which layers are quantized, so `ignore` is not read.
    """
    if KEY not in model_config:
        return None
    saved = model_config.section(KEY)
    # As for language models, an export that names no method is ModelOpt's.
    default = "modelopt" if "quant_algo" in saved else None
    method = saved.choice("quant_method", (_METHOD, "modelopt"), default)
    if method == _METHOD and (version := saved.count("version")) != _VERSION:
        saved.refuse("version", f"is {version}, and this release reads {_VERSION}; upgrade stagebot")
    return QuantAlgo(saved.choice("quant_algo", ALGORITHMS))
