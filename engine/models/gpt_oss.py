"""GPT-OSS: attention sinks, sliding windows on every other layer, and a mixture of biased experts."""

from dataclasses import replace

from engine.checkpoints.fields import Fields
from engine.models.config import SWIGLU_LIMIT, Activation, ModelConfig, read_decoder

_SLIDING, _FULL = "sliding_attention", "full_attention"


def describe(fields: Fields) -> ModelConfig:
    # `hidden_act` says "silu", which is not what the model does.
    config = read_decoder(fields, activation=Activation.CLAMPED_SWIGLU, eps_key="rms_norm_eps")
    if fields.number("swiglu_limit", SWIGLU_LIMIT) != SWIGLU_LIMIT:
        fields.refuse("swiglu_limit", f"must be {SWIGLU_LIMIT}")
    # transformers' defaults for these are not the other families', and a wrong guess would pass unseen.
    rope_key = fields.first_of("rope_parameters", "rope_scaling")
    if rope_key not in fields:
        fields.refuse(rope_key, "is missing")
    if "rope_theta" not in fields and "rope_theta" not in fields.section(rope_key):
        fields.refuse("rope_theta", "is missing")
    kinds = fields.texts("layer_types") or [(_SLIDING, _FULL)[i % 2] for i in range(config.layers)]
    if len(kinds) != config.layers or not set(kinds) <= {_SLIDING, _FULL}:
        fields.refuse("layer_types", f"must hold {_SLIDING} or {_FULL} for each of {config.layers} layers")
    experts = fields.count("num_local_experts", most=1024)
    chosen = fields.count(fields.first_of("num_experts_per_tok", "experts_per_token"), most=experts)
    return replace(
        config,
        windows=tuple(fields.count("sliding_window") if kind == _SLIDING else 0 for kind in kinds),
        attention_bias=fields.flag("attention_bias", True),
        sinks=True,
        experts=experts,
        experts_per_token=chosen,
    )
