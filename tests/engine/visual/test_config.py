import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from engine import EngineError
from engine.config.fields import Fields
from engine.quant import QuantAlgo
from engine.visual import QuantConfig, saved_format

ROWWISE = "FP8_PER_CHANNEL_PER_TOKEN"


def group(**weights):
    return {"weights": weights, "input_activations": {"dynamic": True}, "targets": ["Linear"]}


def test_upstreams_spelling():
    config = QuantConfig.parse(
        {"quant_algo": ROWWISE, "dynamic": True, "ignore": ["blocks.0.attn1.*", "proj_out"]}
    )

    assert config.quant_algo is QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN
    assert config.dynamic_weight_quant is True
    assert config.ignore == ("blocks.0.attn1.*", "proj_out")


def test_defaults_and_letter_case():
    assert QuantConfig.parse({"quant_algo": " fp8", "ignore": None}) == QuantConfig(QuantAlgo.FP8, True, ())


def test_yaml_keys_left_empty_take_their_defaults():
    assert QuantConfig.parse(
        yaml.safe_load("quant_algo: FP8\ndynamic:\nignore:\nconfig_groups:\n")
    ) == QuantConfig(QuantAlgo.FP8)


def test_the_constructor_reads_and_refuses_as_parse_does():
    config = QuantConfig("fp8", ignore=["proj_out"])

    assert config.quant_algo is QuantAlgo.FP8 and config.ignore == ("proj_out",)
    with pytest.raises(EngineError, match="ignore is 'proj_out', but should be a valid list"):
        QuantConfig("fp8", ignore="proj_out")


@pytest.mark.parametrize(
    ("dynamic", "groups", "expected"),
    [
        (False, None, False),
        (False, {"group_0": group(dynamic=True, num_bits=8)}, True),
        (True, {"group_0": group(dynamic=False)}, False),
        (True, {"group_0": group()}, False),
        (True, {}, True),
    ],
)
def test_config_groups_overrule_dynamic(dynamic, groups, expected):
    config = QuantConfig.parse({"quant_algo": ROWWISE, "dynamic": dynamic, "config_groups": groups})

    assert config.dynamic_weight_quant is expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"quant_algo": "FP7"}, f"quant_algo is 'FP7'.*{ROWWISE}"),
        ({"quant_algo": "NVFP4"}, "'NVFP4', but should be"),
        ({"quant_algo": None}, "quant_algo is missing"),
        ({"ignores": []}, "unknown option 'ignores'"),
        ({"ignore": "proj_out"}, "ignore is 'proj_out', but should be a valid list"),
        ({"dynamic": "false"}, "dynamic is 'false', but should be a valid boolean"),
        ({"config_groups": [group()]}, "config_groups is .*, but should be a valid dictionary"),
        ({"config_groups": {"a": group(dynamic=True), "b": group(dynamic=False)}}, "disagree"),
        ({"config_groups": {"a": group(num_bits=4)}}, r"config_groups\.a\.weights\.num_bits is 4"),
        ({"config_groups": {"a": group(type="int")}}, r"a\.weights\.type is 'int'"),
        ({"config_groups": {"a": {"input_activations": {"num_bits": 4}}}}, "input_activations.num_bits is 4"),
        ({"config_groups": {"a": {"targets": ["to_q"]}}}, r"config_groups\.a\.targets"),
    ],
)
def test_a_wrong_config_names_its_fault(change, message):
    with pytest.raises(ValueError, match=message):
        QuantConfig.parse({"quant_algo": ROWWISE} | change)


def test_any_json_parses_or_is_refused():
    rng = random.Random(0)
    keys = ["quant_algo", "dynamic", "ignore", "config_groups", "weights", "targets", "num_bits"]

    def value(depth):
        leaves = [None, True, False, 8, 1.5, "", "FP8", ["Linear"], [1], []]
        if depth == 0 or rng.random() < 0.4:
            return rng.choice(leaves)
        return {rng.choice(keys): value(depth - 1) for _ in range(rng.randrange(3))}

    parsed = 0
    for _ in range(3000):
        try:
            config = QuantConfig.parse({"quant_algo": "FP8", rng.choice(keys[:4]): value(4)})
        except EngineError:
            continue
        parsed += 1
        label = json.loads(json.dumps(saved_format.to_json(config)))
        assert saved_format.saved_algo(Fields({"quantization_config": label}, "")) is QuantAlgo.FP8
        assert QuantConfig.parse(label) == QuantConfig(QuantAlgo.FP8, False, config.ignore)
    assert 100 < parsed < 2900


def test_the_commands_help_needs_no_torch():
    code = "import sys, engine.visual.cli; sys.exit('torch' in sys.modules or 'diffusers' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3]).returncode == 0
