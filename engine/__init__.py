"""A quantized inference engine for PyTorch.

Names load on first use, so that importing the package, or asking the command for help, needs no torch.
"""

from engine.errors import EngineError

__all__ = ["EngineError"]
