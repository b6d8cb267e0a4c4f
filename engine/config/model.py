"""The architecture of the shared decoder, and the `config.json` keys that every family has."""

from dataclasses import dataclass
from enum import StrEnum

from engine.config.resolved import ResolvedConfig
from engine.config.rope import Rope, read_max_positions, read_rope

MAX_HEAD_SIZE = 256
_SLIDING, _FULL = "sliding_attention", "full_attention"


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
    # Each layer's sliding window: the number of keys that a query sees, its own included. 0 is no limit.
    windows: tuple[int, ...]
    norm_eps: float
    activation: Activation
    qkv_bias: bool = False
    attention_out_bias: bool = False
    mlp_bias: bool = False
    # An RMSNorm over each query and key head, before RoPE.
    head_norms: bool = False
    # Use LayerNorm, with a bias and a gain of 1 + weight, instead of RMSNorm.
    centered_norm: bool = False
    sinks: bool = False
    experts: int = 0
    experts_per_token: int = 0

    @property
    def layers(self) -> int:
        return len(self.windows)


def read_decoder(
    fields: ResolvedConfig,
    activation: Activation,
    *,
    eps_key: str = "rms_norm_eps",
    partial_rotation: bool = False,
) -> ModelConfig:
    """Read the keys that every family has. The result has no biases and no sliding windows."""
    hidden, heads = fields.count("hidden_size"), fields.count("num_attention_heads")
    kv_heads = fields.count("num_key_value_heads", heads)
    if heads % kv_heads:
        fields.refuse("num_key_value_heads", f"is {kv_heads}, which does not divide {heads} heads")
    head_size = fields.count("head_dim", hidden // heads)
    if not 0 < head_size <= MAX_HEAD_SIZE or head_size % 8:
        fields.refuse("head_dim", f"must be a multiple of 8 up to {MAX_HEAD_SIZE}, not {head_size}")
    return ModelConfig(
        vocab_size=fields.count("vocab_size"),
        hidden_size=hidden,
        mlp_size=fields.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        max_positions=read_max_positions(fields),
        rope=read_rope(fields, head_size, partial=partial_rotation),
        tied_embeddings=fields.flag("tie_word_embeddings"),
        windows=(0,) * fields.count("num_hidden_layers"),
        norm_eps=fields.number(eps_key),
        activation=activation,
    )


def read_swiglu_decoder(fields: ResolvedConfig) -> ModelConfig:
    """Read a family that has Llama's RMSNorm and gated SiLU."""
    fields.choice("hidden_act", ("silu", "swish"))
    return read_decoder(fields, Activation.SWIGLU)


def read_windows(fields: ResolvedConfig) -> tuple[int, ...]:
    """Return each layer's sliding window, for a family that follows `layer_types`."""
    kinds: list[str] = fields.get("layer_types", list[str])
    layers = fields.count("num_hidden_layers")
    if len(kinds) != layers or not set(kinds) <= {_SLIDING, _FULL}:
        fields.refuse("layer_types", f"must hold {_SLIDING} or {_FULL} for each of {layers} layers")
    return tuple(fields.count("sliding_window") if kind == _SLIDING else 0 for kind in kinds)
