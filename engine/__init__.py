"""A quantized inference engine for PyTorch.

`LLM` is imported on first use, so that `stagebot-engine --help` and `info` work without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine import quant
from engine.errors import EngineError

if TYPE_CHECKING:
    from engine.runtime.llm import LLM, Completion

__all__ = ["LLM", "Completion", "EngineError", "quant"]


def __getattr__(name: str) -> Any:
    if name in ("LLM", "Completion"):
        return getattr(import_module("engine.runtime.llm"), name)
    if name == "visual":
        return import_module("engine.visual")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
