"""Llama: RMSNorm and a gated SiLU."""

from dataclasses import replace

from engine.config.model import ModelConfig, read_swiglu_decoder
from engine.config.resolved import ResolvedConfig


def read_config(fields: ResolvedConfig) -> ModelConfig:
    bias = fields.flag("attention_bias")
    config = read_swiglu_decoder(fields)
    return replace(config, qkv_bias=bias, attention_out_bias=bias, mlp_bias=fields.flag("mlp_bias"))
