"""The two FP8 methods that transformers has built in: `fp8`, which AutoFP8 writes too, and `fbgemm_fp8`."""

import re

from engine.checkpoints.producers.common import BLOCK_FP8, checked_patterns, refuse_format
from engine.checkpoints.quant_config import CheckpointQuant, Inputs, Scheme
from engine.config.fields import Fields
from engine.quant.algo_names import QuantAlgo


def read_per_tensor(fields: Fields) -> CheckpointQuant:
    if "weight_block_size" in fields:
        refuse_format(fields, "weight_block_size", BLOCK_FP8)
    fields.choice("scale_fmt", ("float",), "float")
    static = fields.choice("activation_scheme", ("static", "dynamic"), "dynamic") == "static"
    # A dynamic scale is for each token, since one for the batch would let requests change each other's text.
    scheme = Scheme(QuantAlgo.FP8, Inputs.STORED_SCALE if static else Inputs.PER_TOKEN)
    fields.choice("kv_cache_scheme", ("static",), "static")
    return CheckpointQuant((("*", scheme),), _unconverted(fields), "kv_cache_scheme" in fields)


def read_fbgemm(fields: Fields) -> CheckpointQuant:
    limit = fields.number("activation_scale_ub", 1200.0)
    scheme = Scheme(QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, Inputs.PER_TOKEN, input_limit=limit)
    return CheckpointQuant((("*", scheme),), _unconverted(fields))


def _unconverted(fields: Fields) -> tuple[str, ...]:
    """transformers takes each entry as a regular expression for a name's first parts, or as its ending."""
    key = fields.first_of("modules_to_not_convert", "ignored_layers")
    entries: tuple[str, ...] = fields.get(key, tuple[str, ...], ())
    patterns = tuple(rf"re:(?:{entry})(?:(?<=\.)|\.|$)|.*{re.escape(entry)}$" for entry in entries)
    return checked_patterns(fields, key, patterns)
