"""Number formats, and how values are rounded into them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine.quant.algo_names import QuantAlgo

if TYPE_CHECKING:
    from engine.quant.rowwise import quantize_fp8_rowwise

__all__ = ["QuantAlgo", "quantize_fp8_rowwise"]


def __getattr__(name: str) -> Any:
    # Imported on first use: `--help` imports this package, and must work without torch.
    if name == "quantize_fp8_rowwise":
        return getattr(import_module("engine.quant.rowwise"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
