"""What the producers' configs share: patterns of modules, and the formats that the engine refuses."""

import re
from collections.abc import Iterable
from typing import NoReturn

from engine.checkpoints.quant_config import Scheme, matches
from engine.config.fields import Fields

BLOCK_FP8 = "block FP8"


def refuse_format(fields: Fields, key: str, name: str) -> NoReturn:
    fields.refuse(
        key,
        f"is {fields.values.get(key)!r}, and the engine does not run {name}. "
        "Use a checkpoint in per-tensor FP8, row-wise FP8 or NVFP4, or quantize the original model with "
        "`stagebot-engine convert --quant_algo FP8_PER_CHANNEL_PER_TOKEN`",
    )


def read_patterns(fields: Fields, key: str, default: tuple[str, ...] = ()) -> tuple[str, ...]:
    return checked_patterns(fields, key, fields.get(key, tuple[str, ...], default))


def checked_patterns(fields: Fields, key: str, patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            matches(pattern, "")
        except (re.error, OverflowError, RecursionError) as error:
            fields.refuse(key, f"holds {pattern!r}, which is not a regular expression: {error}")
    return patterns


def read_targets(groups: Iterable[tuple[Fields, Scheme]]) -> tuple[tuple[str, Scheme], ...]:
    """Order the groups' `targets` as compressed-tensors does: names, regular expressions, then `Linear`."""
    schemes = {}
    for group, scheme in groups:
        for target in read_patterns(group, "targets", ("Linear",)):
            if target.isidentifier() and target not in ("Linear", "lm_head"):
                group.refuse("targets", f"holds {target!r}, but the engine quantizes only Linear layers")
            schemes[target] = scheme
    order = sorted(schemes, key=lambda target: (target == "Linear", target.startswith("re:"), target))
    return tuple(("*" if target == "Linear" else target, schemes[target]) for target in order)


def read_groups(fields: Fields) -> list[Fields]:
    groups = fields.section("config_groups")
    return [groups.section(name) for name in groups.values]


def check_float(numbers: Fields, bits: int) -> None:
    """Check compressed-tensors' description of a number format, which ModelOpt uses too."""
    numbers.choice("type", ("float",))
    if numbers.count("num_bits") != bits:
        numbers.refuse("num_bits", f"must be {bits}")
    if not numbers.flag("symmetric", True):
        numbers.refuse("symmetric", "must be true")


def check_fp8_cache(cache: Fields) -> None:
    check_float(cache, 8)
    cache.choice("strategy", ("tensor",), "tensor")
    if cache.flag("dynamic", False):
        cache.refuse("dynamic", "must be false: the cache has one fixed scale for each layer")
