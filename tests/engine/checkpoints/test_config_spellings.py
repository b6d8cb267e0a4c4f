"""However a `config.json` is spelled, the engine gives transformers' logits or refuses it by a key's name.

`TEST_SEEDS` sets the number of random configs for each family.
"""

import dataclasses
import json
import os
import random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from engine import LLM, EngineError
from engine.models.families import FAMILIES
from tests.engine.references import copy_checkpoint, error

SEEDS = range(int(os.environ.get("TEST_SEEDS", "20")))
IDS = torch.randint(128, (1, 48), generator=torch.Generator().manual_seed(0))
ABSENT = object()

# For each key, the values to draw from. None is null.
KEYS = {
    "attention_bias": [ABSENT, None],
    "experts_per_token": [2, 4],
    "hidden_act": [ABSENT, "silu", "swish", "relu2", "gelu"],
    "is_causal": [True, True, False, None],
    "layer_types": [ABSENT, None, ["full_attention", "sliding_attention"], ["sliding_attention"] * 2],
    "max_position_embeddings": [ABSENT, 64, 256],
    "max_window_layers": [ABSENT, 0, 1, 2],
    "mlp_bias": [ABSENT, None],
    "norm_eps": [ABSENT, 0.1],
    "num_experts_per_tok": [ABSENT, 2],
    "original_max_position_embeddings": [16, 128, None],
    "partial_rotary_factor": [ABSENT, None, 1.0, 0.25],
    "rms_norm_eps": [ABSENT, None, 0.1],
    "rope_theta": [ABSENT, None, 500, 1e6],
    "sliding_window": [ABSENT, None, 4, 16],
    "swiglu_alpha": [ABSENT, 1.0],
    "swiglu_limit": [ABSENT, 3.0],
    "tie_word_embeddings": [ABSENT, True],
    "use_sliding_window": [ABSENT, True, False],
}
ROPE_TYPES = {
    "default": {},
    "linear": {"factor": [1.0, 4]},
    "dynamic": {"factor": [2.0]},
    "llama3": {
        "factor": [8.0],
        "low_freq_factor": [1.0, 2.0],
        "high_freq_factor": [4.0],
        "original_max_position_embeddings": [ABSENT, 32],
    },
    "yarn": {
        "factor": [None, 4.0, 32],
        "original_max_position_embeddings": [ABSENT, 32, 32],
        "attention_factor": [ABSENT, ABSENT, None, 1.3],
        "beta_fast": [ABSENT, None, 0, 4],
        "beta_slow": [ABSENT, None, 0.5],
        "mscale": [ABSENT, 0, 0.7],
        "mscale_all_dim": [ABSENT, 0, 1.5],
        "truncate": [ABSENT, None, True, False],
    },
}


def without_absent(values):
    return {key: value for key, value in values.items() if value is not ABSENT}


def random_rope(draw):
    kind = draw.choice([*ROPE_TYPES, "yarn", "yarn"])
    choices = ROPE_TYPES[kind] | {
        draw.choice(["type", "rope_type"]): [kind],
        "rope_theta": [ABSENT, 300.0],
        "partial_rotary_factor": [ABSENT] * 8 + [0.5, 1.0],
    }
    return without_absent({key: draw.choice(values) for key, values in choices.items()})


def random_changes(draw):
    changes = {key: draw.choice(KEYS[key]) for key in draw.sample(sorted(KEYS), 4)}
    for key in draw.sample(["rope_parameters", "rope_scaling"], draw.randint(0, 2)):
        changes[key] = draw.choice([ABSENT, None, {}, *[random_rope(draw)] * 5])
    return changes


def compare(folder, original, changes):
    """Return whether both ran the changed config. Fail if they differ, or the engine refuses it unclearly."""
    (folder / "config.json").write_text(json.dumps(without_absent(original | changes)))
    try:
        got = LLM(folder, "cpu", "float32").logits(IDS)
    except EngineError as refusal:
        names = [*changes, "partial_rotary_factor", "rope_parameters", "sliding_window", "is missing"]
        assert any(name in str(refusal) for name in names), changes
        return False
    try:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        with torch.no_grad():
            want = model(IDS, use_cache=False).logits
    except Exception:
        return False
    assert error(got, want) < 2e-5, changes
    return True


@pytest.fixture(params=FAMILIES)
def model(request, tmp_path):
    """A family's checkpoint, and its config."""
    folder = copy_checkpoint(f"{request.param}_bf16", tmp_path / "model")
    return folder, json.loads((folder / "config.json").read_text())


def test_random_spellings(model):
    family = model[1]["model_type"]
    compared = [compare(*model, random_changes(random.Random(f"{family} {seed}"))) for seed in SEEDS]
    assert sum(compared) > len(SEEDS) / 4


def test_no_other_key_of_transformers_changes_the_logits(model):
    """This fails when a release of transformers gives a family a key that the engine does not read."""
    config = AutoConfig.from_pretrained(model[0])
    shapes = {"vocab_size", "hidden_size", "intermediate_size", "head_dim"}
    changes = {}
    for name in {field.name for field in dataclasses.fields(config)} - {*KEYS, *shapes}:
        value = getattr(config, name)
        if name in ("return_dict", "is_encoder_decoder") or name.startswith("num_"):
            continue
        if isinstance(value, bool):
            changes[name] = not value
        elif isinstance(value, int | float):
            changes[name] = value + 1 if isinstance(value, int) else value / 2 + 0.25
    assert len(changes) > 3
    assert compare(*model, changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e6}},
        {
            "rope_scaling": {"type": "yarn", "factor": 4.0},
            "rope_theta": 1e6,
            "original_max_position_embeddings": 32,
        },
        {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "mscale": 0.7, "mscale_all_dim": 1.0}},
        {"rope_parameters": ABSENT, "max_position_embeddings": ABSENT, "rms_norm_eps": ABSENT},
    ],
    ids=["both_sections", "top_level_length", "mscale", "defaults"],
)
def test_an_ordinary_spelling_is_not_refused(model, changes):
    assert compare(*model, changes)
