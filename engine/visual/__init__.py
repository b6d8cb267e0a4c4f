"""FP8 quantization of diffusers' image and video transformers. See docs/engine/visual.md.

The functions are imported on first use, so that `stagebot-engine --help` needs neither torch nor diffusers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine.visual.config import QuantConfig

if TYPE_CHECKING:
    from engine.visual.loading import load_pipeline, load_transformer
    from engine.visual.quantization import quantize

__all__ = ["QuantConfig", "load_pipeline", "load_transformer", "quantize"]

_MODULES = {"load_pipeline": "loading", "load_transformer": "loading", "quantize": "quantization"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
