"""Nemotron: LayerNorm, a squared ReLU with no gate, and rotation of half of each head."""

from dataclasses import replace

from engine.config.model import Activation, ModelConfig, read_decoder
from engine.config.resolved import ResolvedConfig


def read_config(fields: ResolvedConfig) -> ModelConfig:
    fields.choice("hidden_act", ("relu2",))
    config = read_decoder(fields, Activation.RELU2, eps_key="norm_eps", partial_rotation=True)
    bias = fields.flag("attention_bias")
    return replace(
        config, centered_norm=True, qkv_bias=bias, attention_out_bias=bias, mlp_bias=fields.flag("mlp_bias")
    )
