"""Nemotron: LayerNorm, a squared ReLU with no gate, and rotation of half of each head."""

from dataclasses import replace

from engine.config.fields import Fields
from engine.config.model import Activation, ModelConfig, read_decoder


def read_config(fields: Fields) -> ModelConfig:
    fields.choice("hidden_act", ("relu2",), "relu2")
    config = read_decoder(fields, activation=Activation.RELU2, eps_key="norm_eps", rotary_factor=0.5)
    return replace(config, centered_norm=True)
