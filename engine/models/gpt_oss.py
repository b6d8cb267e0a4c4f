"""GPT-OSS: attention sinks, sliding windows on every other layer, and a mixture of experts with biases."""

from dataclasses import replace

from engine.config.fields import Fields
from engine.config.model import SWIGLU_LIMIT, Activation, ModelConfig, read_decoder

_SLIDING, _FULL = "sliding_attention", "full_attention"


def read_config(fields: Fields) -> ModelConfig:
    # Ignore `hidden_act`: it says "silu", which is not what the model computes.
    config = read_decoder(fields, activation=Activation.CLAMPED_SWIGLU, eps_key="rms_norm_eps")
    if fields.number("swiglu_limit", SWIGLU_LIMIT) != SWIGLU_LIMIT:
        fields.refuse("swiglu_limit", f"must be {SWIGLU_LIMIT}")
    # Require the RoPE keys: this family has other defaults in transformers, and a wrong guess is silent.
    rope_key = fields.first_of("rope_parameters", "rope_scaling")
    if rope_key not in fields:
        fields.refuse(rope_key, "is missing")
    if "rope_theta" not in fields and "rope_theta" not in fields.section(rope_key):
        fields.refuse("rope_theta", "is missing")
    alternating = [(_SLIDING, _FULL)[i % 2] for i in range(config.layers)]
    kinds = fields.get("layer_types", list[str], alternating) or alternating
    if len(kinds) != config.layers or not set(kinds) <= {_SLIDING, _FULL}:
        fields.refuse("layer_types", f"must hold {_SLIDING} or {_FULL} for each of {config.layers} layers")
    experts = fields.count("num_local_experts", most=1024)
    top_k = fields.count(fields.first_of("num_experts_per_tok", "experts_per_token"), most=experts)
    return replace(
        config,
        windows=tuple(fields.count("sliding_window") if kind == _SLIDING else 0 for kind in kinds),
        attention_bias=fields.flag("attention_bias", True),
        sinks=True,
        experts=experts,
        experts_per_token=top_k,
    )
