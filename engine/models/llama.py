"""Llama: RMSNorm and a gated SiLU."""

from engine.checkpoints.fields import Fields
from engine.models.config import Activation, ModelConfig, read_decoder


def describe(fields: Fields) -> ModelConfig:
    fields.choice("hidden_act", ("silu",), "silu")
    return read_decoder(fields, activation=Activation.SWIGLU, eps_key="rms_norm_eps")
