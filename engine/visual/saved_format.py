"""The `quantization_config` in a saved transformer's config.json. See docs/engine/visual.md."""

from typing import Any

from engine.checkpoints.fields import Fields
from engine.quant.algo import QuantAlgo
from engine.visual.config import ALGORITHMS, QuantConfig

KEY = "quantization_config"
# diffusers refuses a method that it does not know, where it would otherwise take the codes for weights.
_METHOD = "stagebot"
_VERSION = 1


def describe(config: QuantConfig) -> dict[str, Any]:
    """Return the `quantization_config` of a model that was quantized this way."""
    return {
        "quant_method": _METHOD,
        "version": _VERSION,
        "quant_algo": str(config.quant_algo),
        "dynamic": False,
        "ignore": list(config.ignore),
    }


def saved_algo(model_config: Fields) -> QuantAlgo | None:
    """Return how this engine or ModelOpt quantized a saved transformer, or None if neither says so.

    The tensors' types say which layers are quantized, so `ignore` is not read.
    """
    if KEY not in model_config:
        return None
    saved = model_config.section(KEY)
    # As for language models, an export that names no method is ModelOpt's.
    method = saved.choice(
        "quant_method", (_METHOD, "modelopt"), "modelopt" if "quant_algo" in saved else None
    )
    if method == _METHOD and (version := saved.count("version")) != _VERSION:
        saved.refuse("version", f"is {version}, and this release reads {_VERSION}; upgrade stagebot")
    return QuantAlgo(saved.choice("quant_algo", ALGORITHMS))
