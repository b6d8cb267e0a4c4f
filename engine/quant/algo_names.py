"""The quantization algorithms, under the names that checkpoints and TensorRT-LLM give them."""

from enum import StrEnum


class QuantAlgo(StrEnum):
    FP8 = "FP8"
    FP8_PER_CHANNEL_PER_TOKEN = "FP8_PER_CHANNEL_PER_TOKEN"
    NVFP4 = "NVFP4"
    W4A16_NVFP4 = "W4A16_NVFP4"
    W4A16_MXFP4 = "W4A16_MXFP4"
