"""GPT-OSS: attention sinks, sliding windows on every other layer, and a mixture of experts with biases."""

from dataclasses import replace

from engine.config.model import (
    SWIGLU_ALPHA,
    SWIGLU_LIMIT,
    Activation,
    ModelConfig,
    read_decoder,
    read_windows,
)
from engine.config.resolved import ResolvedConfig


def read_config(fields: ResolvedConfig) -> ModelConfig:
    # Ignore `hidden_act`: it says "silu", which is not what the model computes.
    config = read_decoder(fields, Activation.CLAMPED_SWIGLU)
    for key, value in (("swiglu_limit", SWIGLU_LIMIT), ("swiglu_alpha", SWIGLU_ALPHA)):
        if fields.number(key, value) != value:
            fields.refuse(key, f"must be {value}")
    experts = fields.count("num_local_experts", most=1024)
    top_k = fields.count("num_experts_per_tok", most=experts)
    # transformers ignores OpenAI's name for it, and would use its own default in silence.
    if (
        "num_experts_per_tok" not in fields.written
        and fields.written.count("experts_per_token", top_k) != top_k
    ):
        fields.refuse("experts_per_token", "must also be given as num_experts_per_tok")
    bias = fields.flag("attention_bias", True)
    return replace(
        config,
        windows=read_windows(fields),
        qkv_bias=bias,
        attention_out_bias=bias,
        sinks=True,
        experts=experts,
        experts_per_token=top_k,
    )
