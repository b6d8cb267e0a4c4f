"""A quantized inference engine for PyTorch.

`LLM` is imported on first use, so that `stagebot-engine --help` and `info` work without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from engine import quant
from engine.errors import EngineError

if TYPE_CHECKING:
    from engine.runtime.llm import LLM
    from engine.runtime.reply import Completion
    from engine.runtime.reply_parsers import Delta, ToolCall

__all__ = ["LLM", "Completion", "Delta", "EngineError", "ToolCall", "quant"]

_MODULES = {"LLM": "llm", "Completion": "reply", "Delta": "reply_parsers", "ToolCall": "reply_parsers"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"engine.runtime.{_MODULES[name]}"), name)
    if name == "visual":
        return import_module("engine.visual")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
