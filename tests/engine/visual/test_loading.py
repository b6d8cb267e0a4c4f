import json
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from engine import EngineError
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.visual import load_transformer, loading, quantize
from engine.visual.metrics import parameter_bytes
from tests.engine.visual import tiny
from tests.engine.visual.tiny import (
    PER_TENSOR,
    ROWWISE,
    assert_follows,
    cosine,
    predict,
    quantized_layers,
    same_tensors,
)

WEIGHTS = "diffusion_pytorch_model.safetensors"
TO_Q = "transformer_blocks.0.attn.to_q"


def saved(folder, config=None, *, tensors=None, settings=None):
    """Save FLUX.1, then overwrite some of its tensors (None removes one) and of its settings."""
    model = tiny.transformer("flux1")
    (quantize(model, config) if config else model).save_pretrained(folder)
    changed = {name: tensor.clone() for name, tensor in load_file(folder / WEIGHTS).items()} | (tensors or {})
    save_file({name: tensor for name, tensor in changed.items() if tensor is not None}, folder / WEIGHTS)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | (settings or {})))
    return folder


def test_loading_shards_equals_quantizing_diffusers_own_load(family, device, tmp_path):
    original = tiny.transformer(family)
    original.save_pretrained(tmp_path, max_shard_size="200KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    config = ROWWISE | {"ignore": [f"{tiny.ATTENTION[family]}.to_v"]}

    model = load_transformer(tmp_path, config, device=device)

    layers = quantized_layers(model).values()
    assert {(layer.weight.dtype, layer.weight_scale.dim()) for layer in layers} == {(FP8_DTYPE, 1)}
    want = quantize(type(original).from_pretrained(tmp_path, dtype=torch.bfloat16).to(device), config)
    assert same_tensors(model, want) and not model.training
    assert torch.equal(predict(model, family, device), predict(want, family, device))
    assert_follows(predict(model, family, device), predict(original, family), family)


def test_a_layer_of_one_sign_gets_the_exact_sum_in_every_block_and_keeps_it_when_saved(tmp_path):
    def exact_layers(model):
        return {name for name, layer in quantized_layers(model).items() if layer.exact_sum}

    model = tiny.transformer("flux1")
    model.get_submodule(TO_Q).weight.data.abs_()
    quantize(model, ROWWISE).save_pretrained(tmp_path)

    want = {f"transformer_blocks.{index}.attn.to_q" for index in range(len(model.transformer_blocks))}
    assert len(want) > 1
    assert exact_layers(model) == exact_layers(load_transformer(tmp_path)) == want


@pytest.mark.parametrize("config", [ROWWISE, PER_TENSOR], ids=["rowwise", "per_tensor"])
def test_a_quantized_model_saves_and_loads_bit_for_bit(family, device, config, tmp_path):
    tiny.transformer(family).save_pretrained(tmp_path)
    model = load_transformer(tmp_path, config | {"ignore": [f"{tiny.ATTENTION[family]}.to_v"]}, device=device)

    model.save_pretrained(tmp_path)
    again = load_transformer(tmp_path, device=device)

    assert same_tensors(again, model)
    assert torch.equal(predict(again, family, device), predict(model, family, device))


@pytest.mark.parametrize(
    ("config", "scale_shape"), [(ROWWISE, (128,)), (PER_TENSOR, ())], ids=["rowwise", "per_tensor"]
)
def test_version_1_of_the_saved_format_with_flux1(config, scale_shape, tmp_path):
    """Users' folders are laid out like this. A change needs a new version, and this one must still load."""
    label = {
        "quant_method": "stagebot",
        "version": 1,
        "quant_algo": config["quant_algo"],
        "dynamic": False,
        "ignore": ["single_*"],
    }
    quantize(tiny.transformer("flux1"), config | {"ignore": ["single_*"]}).save_pretrained(tmp_path / "new")
    written = {
        name.removeprefix(TO_Q): (tensor.dtype, tensor.shape)
        for name, tensor in load_file(tmp_path / "new" / WEIGHTS).items()
        if name.startswith(TO_Q)
    }
    assert json.loads((tmp_path / "new/config.json").read_text())["quantization_config"] == label
    assert written == {
        ".weight": (torch.float8_e4m3fn, (128, 128)),
        ".weight_scale": (torch.float32, scale_shape),
        ".bias": (torch.bfloat16, (128,)),
    }

    by_hand = {
        f"{TO_Q}.weight": (8 * torch.eye(128)).to(torch.float8_e4m3fn),
        f"{TO_Q}.weight_scale": torch.full(scale_shape, 0.25),
        f"{TO_Q}.bias": torch.ones(128, dtype=torch.bfloat16),
    }
    model = load_transformer(
        saved(tmp_path / "old", tensors=by_hand, settings={"quantization_config": label})
    )
    assert model.get_submodule(TO_Q)(torch.full((128,), 7.0)).tolist() == [15.0] * 128


def test_flux1_saved_again_still_says_what_is_unquantized(tmp_path):
    load_transformer(saved(tmp_path, ROWWISE | {"ignore": [TO_Q]})).save_pretrained(tmp_path)

    assert json.loads((tmp_path / "config.json").read_text())["quantization_config"]["ignore"] == [TO_Q]


@pytest.mark.parametrize("family", ["flux1", "flux2", "wan"])
def test_fused_projections_save_and_load(family, tmp_path):
    model = tiny.transformer(family)
    model.fuse_qkv_projections()
    model.save_pretrained(tmp_path)
    model = load_transformer(tmp_path, ROWWISE)

    model.save_pretrained(tmp_path)
    again = load_transformer(tmp_path)

    assert f"{tiny.ATTENTION[family]}.to_qkv" in quantized_layers(again)
    assert same_tensors(again, model)
    assert_follows(predict(again, family), predict(tiny.transformer(family), family), family)


def test_a_flux1_config_as_an_editor_saves_it(tmp_path):
    want, path = load_transformer(saved(tmp_path, ROWWISE)), tmp_path / "config.json"
    text = json.dumps(json.loads(path.read_text()), indent="\t").replace(
        ROWWISE["quant_algo"], ROWWISE["quant_algo"].lower()
    )
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert same_tensors(load_transformer(tmp_path), want)


def test_flux1_never_holds_two_unquantized_weights(tmp_path, monkeypatch):
    weights, most_alive = [], []
    quantized_layer = loading.quantized_layer

    def watch(algo, weight, bias):
        weights.append(weakref.ref(weight))
        most_alive.append(sum(ref() is not None for ref in weights))
        return quantized_layer(algo, weight, bias)

    monkeypatch.setattr(loading, "quantized_layer", watch)

    model = load_transformer(saved(tmp_path), ROWWISE)

    assert most_alive == [1] * len(quantized_layers(model))


MEASURE_LOAD = """
import re, sys, diffusers
from pathlib import Path
from engine.visual import load_transformer

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

diffusers.FluxTransformer2DModel
before = peak()
model = load_transformer(sys.argv[1], {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"})
print(peak() - before)
"""


@pytest.mark.slow
def test_flux1_loads_in_less_memory_than_its_bfloat16_weights(tmp_path):
    sizes = {"num_attention_heads": 8, "num_layers": 4, "num_single_layers": 10}
    model = type(tiny.transformer("flux1"))(**sizes).bfloat16()
    model.save_pretrained(tmp_path)

    growth = subprocess.check_output(
        [sys.executable, "-c", MEASURE_LOAD, tmp_path], cwd=Path(__file__).parents[3]
    )

    assert int(growth) < 0.7 * parameter_bytes(model)


def test_without_a_config_flux1_stays_in_bfloat16(tmp_path):
    assert same_tensors(load_transformer(saved(tmp_path)), tiny.transformer("flux1"))


def test_diffusers_alone_refuses_a_quantized_flux1(tmp_path):
    with pytest.raises(ValueError, match="stagebot"):
        type(tiny.transformer("flux1")).from_pretrained(saved(tmp_path, ROWWISE))


@pytest.mark.parametrize("method", [{"quant_method": "modelopt"}, {}], ids=["named", "unnamed"])
def test_a_calibrated_flux1_export_uses_its_input_scales(device, method, tmp_path):
    scale = torch.tensor([1e-3])
    export = {"quantization_config": {"quant_algo": "FP8", **method}}
    model = load_transformer(
        saved(tmp_path, PER_TENSOR, tensors={f"{TO_Q}.input_scale": scale}, settings=export), device=device
    )
    layer, x = model.get_submodule(TO_Q), torch.randn(4, 128).to(device, torch.bfloat16)

    clipped = to_fp8(x, scale.to(device)).float() * 1e-3
    assert cosine(layer(x), clipped @ (layer.weight.float() * layer.weight_scale).t() + layer.bias) > 0.9999
    assert layer.shared_input is None


def test_stored_flux1_codes_of_an_excluded_layer_are_multiplied_out(tmp_path):
    folder = saved(tmp_path, ROWWISE, settings={"quantization_config": None})

    model = load_transformer(folder, ROWWISE | {"dynamic": False, "ignore": [TO_Q]})

    got, want = model.get_submodule(TO_Q).weight, tiny.transformer("flux1").get_submodule(TO_Q).weight
    assert got.dtype == torch.bfloat16
    assert (got - want).norm() < 0.04 * want.norm()


def stored_as(**fields):
    return {"settings": {"quantization_config": {"quant_method": "stagebot", "quant_algo": "FP8"} | fields}}


FAULTS = {
    "missing": (None, {"tensors": {f"{TO_Q}.bias": None}}, ROWWISE, f"{TO_Q}.bias is missing"),
    "extra": (None, {"tensors": {"stray": torch.ones(1)}}, ROWWISE, "stray is not used"),
    "misshapen": (
        None,
        {"tensors": {f"{TO_Q}.weight": torch.ones(2, 2)}},
        ROWWISE,
        rf"{TO_Q}.weight is F32 \[2, 2",
    ),
    "no_scale": (ROWWISE, {"tensors": {f"{TO_Q}.weight_scale": None}}, None, "weight_scale is missing"),
    "bad_scale": (
        ROWWISE,
        {"tensors": {f"{TO_Q}.weight_scale": -torch.ones(128)}},
        None,
        f"{TO_Q}.weight_scale",
    ),
    "other_algo": (ROWWISE, {}, PER_TENSOR, "cannot become FP8"),
    "no_codes": (None, {}, ROWWISE | {"dynamic": False}, "holds no FP8 weights"),
    "unexplained": (ROWWISE, {"settings": {"quantization_config": None}}, ROWWISE, "is FP8 already"),
    "newer": (PER_TENSOR, stored_as(version=2), None, r"config\.json: quantization_config.version is 2"),
    "unversioned": (PER_TENSOR, stored_as(), None, r"quantization_config\.version is missing"),
    "wrong_version": (
        PER_TENSOR,
        stored_as(version=True),
        None,
        "version is True, but should be a valid integer",
    ),
    "stale_label": (None, stored_as(version=1), PER_TENSOR, "must have no quantization_config"),
    "other_tool": (
        None,
        stored_as(quant_method="torchao"),
        None,
        r"config\.json: .*quant_method is 'torchao'",
    ),
    "other_class": (
        None,
        {"settings": {"_class_name": "UNet2DModel"}},
        None,
        r"config\.json: UNet2DModel is not",
    ),
    "bad_setting": (None, {"settings": {"num_layers": "two"}}, None, r"config\.json: "),
    "bad_pattern": (None, {}, ROWWISE | {"ignore": ["nothing.*"]}, "matches no module"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_flux1_folder_names_its_fault(fault, tmp_path):
    config, changes, asked, message = FAULTS[fault]

    with pytest.raises(EngineError, match=message):
        load_transformer(saved(tmp_path, config, **changes), asked)


def test_truncated_and_absent_flux1_files_are_named(tmp_path):
    path = saved(tmp_path) / WEIGHTS
    path.write_bytes(path.read_bytes()[:-100])

    with pytest.raises(EngineError, match=f"{WEIGHTS}: truncated"):
        load_transformer(tmp_path, ROWWISE)
    with pytest.raises(EngineError, match="absent: no such folder"):
        load_transformer(tmp_path / "absent")
