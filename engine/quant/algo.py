"""The quantization algorithms, under the names that checkpoints and TensorRT-LLM give them."""

from enum import StrEnum

from engine.errors import EngineError


class QuantAlgo(StrEnum):
    FP8 = "FP8"
    FP8_PER_CHANNEL_PER_TOKEN = "FP8_PER_CHANNEL_PER_TOKEN"
    NVFP4 = "NVFP4"
    W4A16_MXFP4 = "W4A16_MXFP4"

    @classmethod
    def parse(cls, name: object) -> "QuantAlgo":
        """Return the algorithm called `name`, in any letter case. The error lists the known ones."""
        try:
            return cls(str(name).strip().upper())
        except ValueError:
            raise EngineError(f"unknown quant_algo {name!r}; the known ones are {', '.join(cls)}") from None
