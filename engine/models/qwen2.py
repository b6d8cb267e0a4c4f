"""Qwen2 and Qwen2.5: Llama with biases on q, k and v, and optional sliding windows on the later layers."""

from dataclasses import replace

from engine.config.model import ModelConfig, read_swiglu_decoder, read_windows
from engine.config.resolved import ResolvedConfig


def read_config(fields: ResolvedConfig) -> ModelConfig:
    return replace(read_swiglu_decoder(fields), qkv_bias=True, windows=read_windows(fields))
