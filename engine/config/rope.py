"""The frequencies of rotary position embedding (RoPE), scaled by transformers' own functions."""

import math
from dataclasses import dataclass

from engine.config.resolved import ResolvedConfig

MAX_POSITIONS = 1 << 30


@dataclass(frozen=True)
class Rope:
    # Radians per position, for each pair of elements. Elements past the last pair are not rotated.
    frequencies: tuple[float, ...]
    # Multiplies both the cosine and the sine.
    gain: float = 1.0


def read_rope(config: ResolvedConfig, head_size: int, *, partial: bool) -> Rope:
    """`partial` says whether the family can rotate only a part of each head."""
    rope = config.section("rope_parameters")
    theta, fraction = rope.number("rope_theta"), rope.number("partial_rotary_factor", 1)
    width = int(head_size * fraction)
    if fraction != 1 and not partial:
        config.refuse("partial_rotary_factor", "must be 1: this family rotates the whole head")
    if width % 2 or not 0 < width <= head_size:
        config.refuse("partial_rotary_factor", f"would rotate {width} of a head's {head_size} elements")
    if theta <= 1:
        config.refuse("rope_theta", f"must be over 1, not {theta}")
    kind: str = rope.get("rope_type", str)
    if kind == "default":
        return Rope(tuple(theta ** (-2 * pair / width) for pair in range(width // 2)))

    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    try:
        frequencies, gain = ROPE_INIT_FUNCTIONS[kind](config.native)
    except (TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        config.refuse("rope_parameters", f"is not a valid {kind} scaling: {error}")
    if not (frequencies.isfinite().all() and math.isfinite(gain)):
        config.refuse("rope_parameters", f"is not a valid {kind} scaling: its frequencies are not finite")
    return Rope(tuple(frequencies.tolist()), float(gain))


def read_max_positions(config: ResolvedConfig) -> int:
    positions, rope = config.count("max_position_embeddings"), config.section("rope_parameters")
    if rope.get("rope_type", str) != "yarn":
        return positions
    # Users add YaRN to lengthen a model's context, and leave `max_position_embeddings` as it was. That may
    # be a little over the original length: Qwen3 has 40,960 and 32,768.
    original = rope.number("original_max_position_embeddings")
    extended = int(original * rope.number("factor", 1)) if positions < 2 * original else 0
    return min(max(positions, extended), MAX_POSITIONS)
