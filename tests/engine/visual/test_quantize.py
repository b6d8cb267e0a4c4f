import copy
import weakref
from functools import partial

import pytest
import torch
from torch import nn

from engine import EngineError
from engine.quant.fp8 import FP8_DTYPE
from engine.visual import quantize
from engine.visual.families import family_of
from tests.engine.references import error
from tests.engine.visual import tiny
from tests.engine.visual.tiny import PER_TENSOR, ROWWISE, assert_follows, cosine, predict, quantized_layers

both_algorithms = pytest.mark.parametrize("config", [ROWWISE, PER_TENSOR], ids=["rowwise", "per_tensor"])


@both_algorithms
def test_a_layer_and_the_whole_transformer_follow_bfloat16(family, device, config):
    original, model = tiny.transformer(family, device), tiny.transformer(family, device)

    assert quantize(model, config) is model

    name = f"{tiny.ATTENTION[family]}.to_q"
    layer, x = model.get_submodule(name), torch.randn(2, 64, 128).to(device, torch.bfloat16)
    assert layer.weight.dtype == FP8_DTYPE
    assert layer.weight_scale.shape == ((128,) if config is ROWWISE else ())
    with torch.no_grad():
        assert cosine(layer(x), original.get_submodule(name)(x)) > 0.999
    got, want = predict(model, family, device), predict(original, family, device)
    assert_follows(got, want, family)
    assert not torch.equal(got, want)


@both_algorithms
def test_each_layer_follows_bfloat16_on_the_inputs_of_a_step(family, device, config):
    original, model = tiny.transformer(family, device), quantize(tiny.transformer(family, device), config)
    layers, errors = quantized_layers(model), {}

    def record(name, _layer, args, output):
        errors[name] = error(output, original.get_submodule(name)(*args))

    for name, layer in layers.items():
        layer.register_forward_hook(partial(record, name))

    predict(model, family, device)

    assert errors.keys() == layers.keys()
    # Rounding both operands to FP8 costs 0.037.
    assert {name: value for name, value in errors.items() if not value < 0.06} == {}


def test_by_default_the_blocks_are_quantized_and_nothing_else(family):
    model = quantize(tiny.transformer(family), ROWWISE)

    left = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    assert "proj_out" in left
    assert not any(name.split(".")[0].endswith(("blocks", "layers")) for name in left)
    assert not any("embed" in name for name in quantized_layers(model))
    # Pipelines cast their latents to this.
    assert model.dtype == torch.bfloat16


def test_an_ignored_layer_equals_bfloat16_bit_for_bit(family, device):
    attention, original = tiny.ATTENTION[family], tiny.transformer(family, device)

    model = quantize(
        tiny.transformer(family, device), ROWWISE | {"ignore": [f"{attention}.to_k", "proj_out"]}
    )

    x = torch.randn(5, 128).to(device, torch.bfloat16)
    ours, theirs = model.get_submodule(attention), original.get_submodule(attention)
    assert torch.equal(ours.to_k(x), theirs.to_k(x))
    assert not torch.equal(ours.to_q(x), theirs.to_q(x))
    assert_follows(predict(model, family, device), predict(original, family, device), family)


def test_zero_rows_give_the_bias_and_no_nan(family, device):
    model = quantize(tiny.transformer(family, device), ROWWISE)

    for layer in quantized_layers(model).values():
        out = layer(torch.zeros(2, layer.in_features, dtype=torch.bfloat16, device=device))
        assert torch.equal(out, torch.zeros_like(out) + (0 if layer.bias is None else layer.bias))


@pytest.mark.parametrize("pattern", ["blocks.0.attn1.*", "blocks.0.attn1", "*.0.attn1"])
def test_wan_patterns_cover_a_module_and_all_in_it(pattern):
    everything = set(quantized_layers(quantize(tiny.transformer("wan"), ROWWISE)))

    model = quantize(tiny.transformer("wan"), ROWWISE | {"ignore": [pattern, "patch_embedding"]})

    kept = {f"blocks.0.attn1.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0")}
    assert everything - set(quantized_layers(model)) == kept


def test_a_pattern_that_matches_nothing_changes_nothing(family):
    model = tiny.transformer(family)

    with pytest.raises(EngineError, match=r"'proj_outt' matches no module.*nearest name is 'proj_out'"):
        quantize(model, ROWWISE | {"ignore": ["proj_outt"]})

    assert tiny.same_tensors(model, tiny.transformer(family))


def test_shared_inputs_are_quantized_once_and_not_kept(family, quantizations):
    model = quantize(tiny.transformer(family), ROWWISE)
    layers = quantized_layers(model).values()
    seen = []
    for layer in layers:
        layer.register_forward_pre_hook(lambda layer, args: seen.append((layer, weakref.ref(args[0]))))

    shared = predict(model, family)

    groups = {layer.shared_input for layer in layers} - {None}
    assert len(groups) >= 2 * len(family_of(model).shared_inputs)
    assert len(quantizations) == len(groups) + sum(layer.shared_input is None for layer, _ in seen)
    assert all(x() is None for _, x in seen)
    for layer in layers:
        layer.shared_input = None
    assert torch.equal(predict(model, family), shared)


def test_flux1_with_fused_projections():
    model = tiny.transformer("flux1")
    model.fuse_qkv_projections()
    want = predict(model, "flux1")

    quantize(model, ROWWISE)

    block = model.single_transformer_blocks[0]
    assert block.attn.to_qkv.weight.dtype == FP8_DTYPE and block.proj_mlp.shared_input is None
    assert_follows(predict(model, "flux1"), want, "flux1")


def test_old_weights_are_released_one_by_one_in_flux2():
    model = tiny.transformer("flux2")
    first = weakref.ref(model.transformer_blocks[0].attn.to_q.weight)
    alive = []
    hook = nn.modules.module.register_module_module_registration_hook(
        lambda *_: alive.append(first() is not None)
    )

    with hook:
        quantize(model, ROWWISE)

    assert alive[0] and not any(alive[2:])


def test_copies_casts_and_moves_keep_the_result(family, device):
    model = quantize(tiny.transformer(family), ROWWISE)

    moved = nn.Module.to(copy.deepcopy(model), device, torch.bfloat16)

    assert tiny.same_tensors(moved, quantize(tiny.transformer(family, device), ROWWISE))
    assert cosine(predict(moved, family, device), predict(model, family)) > 0.999
    assert_follows(predict(moved, family, device), predict(tiny.transformer(family), family), family)
    assert torch.equal(predict(moved.cpu(), family), predict(model, family))


def test_what_flux1_cannot_be_quantized_from():
    import accelerate

    def refused(model, message, config=ROWWISE):
        with pytest.raises(EngineError, match=message):
            quantize(model, config)

    refused(
        nn.Sequential(nn.Linear(4, 4)), "Sequential is not a supported transformer.*FluxTransformer2DModel"
    )
    refused(quantize(tiny.transformer("flux1"), PER_TENSOR), "already quantized")
    refused(tiny.transformer("flux1"), "leaves no layer", ROWWISE | {"ignore": ["*"]})
    refused(tiny.transformer("flux1"), "load_transformer", ROWWISE | {"dynamic": False})
    refused(accelerate.cpu_offload(tiny.transformer("flux1"), "cpu"), "quantize it first")
    adapted = tiny.transformer("flux1")
    adapted.transformer_blocks[0].attn.to_q.lora_A = nn.ModuleDict()
    refused(adapted, "to_q has a LoRA")
