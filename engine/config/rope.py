"""Computes the frequencies of rotary position embedding (RoPE) from `config.json`."""

import math
from dataclasses import dataclass

from engine.config.fields import Fields


@dataclass(frozen=True)
class Rope:
    # Radians per position, for each pair of elements. Elements past the last pair are not rotated.
    frequencies: tuple[float, ...]
    # Multiplies both the cosine and the sine.
    gain: float = 1.0


def read_rope(config: Fields, head_size: int, default_fraction: float) -> Rope:
    rope = config.section(config.first_of("rope_parameters", "rope_scaling"))
    theta = rope.number("rope_theta", config.number("rope_theta", 10000.0))
    fraction = rope.number("partial_rotary_factor", config.number("partial_rotary_factor", default_fraction))
    width = int(head_size * fraction)
    if width % 2 or not 0 < width <= head_size:
        config.refuse("partial_rotary_factor", f"would rotate {width} of a head's {head_size} elements")
    if theta <= 1:
        config.refuse("rope_theta", f"must be over 1, not {theta}")
    base = [theta ** (-2 * pair / width) for pair in range(width // 2)]

    kind = rope.choice(rope.first_of("rope_type", "type"), ("default", "linear", "llama3", "yarn"), "default")
    if kind == "default":
        return Rope(tuple(base))
    factor, gain = rope.number("factor"), 1.0
    if kind == "linear":
        ramps = [1.0] * len(base)
    elif kind == "llama3":
        ramps = _llama3_ramps(rope, base)
    else:
        ramps = _yarn_ramps(rope, len(base), theta)
        gain = rope.number("attention_factor", 1 + 0.1 * math.log(max(factor, 1)))
    # A ramp of 0 keeps a pair's frequency, and a ramp of 1 divides it by `factor`.
    clamped = (min(max(ramp, 0), 1) for ramp in ramps)
    return Rope(tuple(f * (1 - ramp + ramp / factor) for f, ramp in zip(base, clamped, strict=True)), gain)


def _llama3_ramps(rope: Fields, frequencies: list[float]) -> list[float]:
    length = rope.count("original_max_position_embeddings")
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high <= low:
        rope.refuse("high_freq_factor", "must be over low_freq_factor")
    return [(high - length * frequency / math.tau) / (high - low) for frequency in frequencies]


def _yarn_ramps(rope: Fields, pairs: int, theta: float) -> list[float]:
    if "mscale" in rope:
        rope.refuse("mscale", "is not supported")
    length = rope.count("original_max_position_embeddings")

    def pair_rotating(times: float) -> float:
        return pairs * math.log(length / (math.tau * times)) / math.log(theta)

    low, high = pair_rotating(rope.number("beta_fast", 32)), pair_rotating(rope.number("beta_slow", 1))
    if rope.flag("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    return [(pair - low) / max(high - low, 1e-3) for pair in range(pairs)]
