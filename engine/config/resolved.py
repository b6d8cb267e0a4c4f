"""A `config.json` as transformers understands it, with the family's defaults and one spelling for each key.

Which of two spellings wins, and what an absent key means, differs by family and is no part of the file. So
transformers' own config class decides, and the engine reads the result.
"""

import copy
from typing import Any

from pydantic import confloat

from engine.config.fields import Fields
from engine.errors import EngineError

MAX_LAYERS = 1024

_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads")
# The other keys that a supported family's arithmetic depends on. transformers sees only these, so that a
# key for training or logging cannot make it fail.
_KEYS = (
    "attention_bias",
    "head_dim",
    "hidden_act",
    "layer_types",
    "max_position_embeddings",
    "max_window_layers",
    "mlp_bias",
    "norm_eps",
    "num_experts",
    "num_experts_per_tok",
    "num_key_value_heads",
    "num_local_experts",
    "original_max_position_embeddings",
    "partial_rotary_factor",
    "rms_norm_eps",
    "rope_theta",
    "sliding_window",
    "swiglu_alpha",
    "swiglu_limit",
    "tie_word_embeddings",
    "use_sliding_window",
)
# For these, null is not the same as absent. Mistral's window, for one, is then none and not 4,096.
_NULL_IS_A_VALUE = ("head_dim", "num_key_value_heads", "partial_rotary_factor", "sliding_window")

# `dynamic` equals `default` up to `max_position_embeddings`, which is as far as the engine goes.
_ROPE_TYPES = ("default", "linear", "dynamic", "llama3", "yarn")
_POSITIVE_ROPE_KEYS = (
    "attention_factor",
    "factor",
    "high_freq_factor",
    "low_freq_factor",
    "original_max_position_embeddings",
    "partial_rotary_factor",
    "rope_theta",
)


class ResolvedConfig(Fields):
    """The resolved keys. `written` is the file as it is, and `native` is transformers' config object."""

    def __init__(self, written: Fields, model_type: str) -> None:
        values = _checked_values(written)
        # Importing this takes seconds, which only opening a model should cost.
        from transformers import AutoConfig

        try:
            self.native = AutoConfig.for_model(model_type, **copy.deepcopy(values))
            # Only a second pass, as in building the model, sees `original_max_position_embeddings`.
            self.native.standardize_rope_params()
        except Exception as error:  # Its validators have no common exception class.
            cause = " ".join(str(error).split())
            raise EngineError(f"{written.where}: transformers refuses it: {cause}") from None
        super().__init__(self.native.to_dict(), written.where)
        self.written = written
        self._check_nothing_is_lost()

    def _check_nothing_is_lost(self) -> None:
        """transformers lets `rope_scaling` replace all of `rope_parameters`, even the model's base."""
        replaced, scaling = self.written.section("rope_parameters"), self.written.section("rope_scaling")
        for key in ("rope_theta", "partial_rotary_factor"):
            only_there = key in replaced and key not in scaling and key not in self.written
            if only_there and replaced.values[key] != self.native.rope_parameters.get(key, 1):
                cause = f"replaces rope_parameters, so it must repeat {key} ({replaced.values[key]})"
                self.written.refuse("rope_scaling", cause)


def _checked_values(written: Fields) -> dict[str, Any]:
    if "is_causal" in written.values and written.values["is_causal"] is not True:
        written.refuse("is_causal", "must be true: the engine runs only causal attention")
    if written.values.get("per_layer_config"):
        written.refuse("per_layer_config", "is not supported: all layers must have the same settings")
    values = {
        key: written.values[key]
        for key in _KEYS
        if key in written or (key in _NULL_IS_A_VALUE and key in written.values)
    }
    values |= {key: written.count(key) for key in _SIZES}
    values["num_hidden_layers"] = written.count("num_hidden_layers", most=MAX_LAYERS)
    # NeMo's name for the head size.
    if "head_dim" not in written and "kv_channels" in written:
        values["head_dim"] = written.count("kv_channels")
    for key in ("rope_parameters", "rope_scaling"):
        if key in written:
            values[key] = _checked_rope(written.section(key))
    return values


def _checked_rope(rope: Fields) -> dict[str, Any]:
    """Check the types here, since transformers only warns of a wrong one, or fails without naming its key."""
    values = dict(rope.values)
    for key in rope.values:
        if isinstance(values[key], dict):
            rope.refuse(key, "is not supported: all layers must have the same RoPE")
        if key not in rope:
            continue
        if key in _POSITIVE_ROPE_KEYS:
            rope.number(key)
        elif key in ("beta_fast", "beta_slow", "mscale", "mscale_all_dim"):
            rope.get(key, confloat(strict=True, ge=0, lt=1e30))
        elif key == "truncate":
            rope.flag(key)
    if values:
        values["rope_type"] = rope.choice(rope.first_of("rope_type", "type"), _ROPE_TYPES, "default")
    return values
