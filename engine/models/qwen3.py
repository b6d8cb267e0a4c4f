"""Qwen3's dense models: Llama with an RMSNorm over each query and key head, and optional sliding windows."""

from dataclasses import replace

from engine.config.model import ModelConfig, read_swiglu_decoder, read_windows
from engine.config.resolved import ResolvedConfig


def read_config(fields: ResolvedConfig) -> ModelConfig:
    config, bias = read_swiglu_decoder(fields), fields.flag("attention_bias")
    return replace(
        config, head_norms=True, qkv_bias=bias, attention_out_bias=bias, windows=read_windows(fields)
    )
