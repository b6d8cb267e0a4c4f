"""The architecture of the shared decoder, and the `config.json` keys that every family has."""

from dataclasses import dataclass
from enum import StrEnum

from engine.config.fields import Fields
from engine.config.rope import Rope, read_rope

MAX_LAYERS = 1024
MAX_HEAD_SIZE = 256


class Activation(StrEnum):
    """An MLP's activation function. A gated one takes interleaved columns: even is gate, odd is up."""

    NONE = "none"
    RELU2 = "relu2"
    SWIGLU = "swiglu"
    CLAMPED_SWIGLU = "clamped_swiglu"

    @property
    def gated(self) -> bool:
        return self in (Activation.SWIGLU, Activation.CLAMPED_SWIGLU)


SWIGLU_LIMIT = 7.0
SWIGLU_ALPHA = 1.702


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int
    hidden_size: int
    mlp_size: int
    heads: int
    kv_heads: int
    head_size: int
    max_positions: int
    rope: Rope
    tied_embeddings: bool
    attention_bias: bool
    mlp_bias: bool
    # Each layer's sliding window: the number of keys that a query sees, its own included. 0 is no limit.
    windows: tuple[int, ...]
    norm_eps: float
    activation: Activation
    # Use LayerNorm, with a bias and a gain of 1 + weight, instead of RMSNorm.
    centered_norm: bool = False
    sinks: bool = False
    experts: int = 0
    experts_per_token: int = 0

    @property
    def layers(self) -> int:
        return len(self.windows)


def read_decoder(
    fields: Fields, *, activation: Activation, eps_key: str, rotary_factor: float = 1.0
) -> ModelConfig:
    """Read the keys that every family has. `rotary_factor` is the default `partial_rotary_factor`."""
    hidden, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
    kv_heads = fields.count("num_key_value_heads", heads)
    if heads % kv_heads:
        fields.refuse("num_key_value_heads", f"is {kv_heads}, which does not divide {heads} heads")
    head_size = fields.count(fields.first_of("head_dim", "kv_channels"), hidden // heads, MAX_HEAD_SIZE)
    if head_size < 8 or head_size % 8:
        fields.refuse("head_dim", f"must be a multiple of 8, not {head_size}")
    return ModelConfig(
        vocab_size=fields.count("vocab_size"),
        hidden_size=hidden,
        mlp_size=fields.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        max_positions=fields.count("max_position_embeddings"),
        rope=read_rope(fields, head_size, rotary_factor),
        tied_embeddings=fields.flag("tie_word_embeddings", False),
        attention_bias=fields.flag("attention_bias", False),
        mlp_bias=fields.flag("mlp_bias", False),
        windows=(0,) * fields.count("num_hidden_layers", most=MAX_LAYERS),
        norm_eps=fields.number(eps_key),
        activation=activation,
    )
