"""Llama: RMSNorm and a gated SiLU."""

from engine.config.fields import Fields
from engine.config.model import Activation, ModelConfig, read_decoder


def read_config(fields: Fields) -> ModelConfig:
    fields.choice("hidden_act", ("silu",), "silu")
    return read_decoder(fields, activation=Activation.SWIGLU, eps_key="rms_norm_eps")
