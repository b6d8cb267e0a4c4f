"""A quantized inference engine for PyTorch.

`LLM` is imported on first use, so that `stagebot-engine --help` and `info` work without torch.
"""

from typing import TYPE_CHECKING, Any

from engine import quant
from engine.errors import EngineError

if TYPE_CHECKING:
    from engine.runtime.llm import LLM, Completion

__all__ = ["LLM", "Completion", "EngineError", "quant"]


def __getattr__(name: str) -> Any:
    if name in ("LLM", "Completion"):
        from engine.runtime import llm

        return getattr(llm, name)
    if name == "visual":
        import engine.visual

        return engine.visual
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
