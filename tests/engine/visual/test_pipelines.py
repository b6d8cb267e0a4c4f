import shutil

import numpy as np
import pytest
import torch

from engine import EngineError
from engine.visual import load_pipeline, load_transformer, quantize
from engine.visual.generation import Request, generate
from tests.engine.visual import tiny
from tests.engine.visual.tiny import ROWWISE, predict, quantized_layers, same_tensors
from tests.engine.visual.tiny_pipelines import OPTIONS


def pixels(pipeline, family, prompt="a red cat", **request):
    media = generate(pipeline, Request(prompt, options=OPTIONS[family], **request))
    return np.stack([np.asarray(frame, dtype=np.float32) for frame in media.frames])


def assert_close_but_not_equal(got, want, other_seed):
    assert 0 < np.abs(got - want).mean() < 0.25 * np.abs(other_seed - want).mean()


def test_a_pipeline_runs_from_prompt_to_pixels(family, device, pipeline_folder):
    baseline = load_pipeline(pipeline_folder(family), device=device)

    pipeline = load_pipeline(pipeline_folder(family), ROWWISE, device=device)

    assert quantized_layers(pipeline.transformer) and not quantized_layers(baseline.transformer)
    got, options = pixels(pipeline, family), OPTIONS[family]
    assert got.shape == (options.get("num_frames", 1), options["height"], options["width"], 3)
    assert_close_but_not_equal(got, pixels(baseline, family), pixels(baseline, family, seed=1))


def test_ltx2_runs_both_stages_quantized(device, pipeline_folder):
    baseline = load_pipeline(pipeline_folder("ltx2"), device=device)
    pipeline = load_pipeline(pipeline_folder("ltx2"), ROWWISE, device=device)
    scheduler, calls = pipeline.scheduler, []
    pipeline.transformer.register_forward_pre_hook(
        lambda _, args, kwargs: calls.append((kwargs["height"], round(float(kwargs["timestep"][0])))),
        with_kwargs=True,
    )

    got = pixels(pipeline, "ltx2", two_stage=True)

    assert {height for height, _ in calls[:-3]} == {1}
    assert calls[-3:] == [(2, 909), (2, 725), (2, 422)]
    assert got.shape == (9, 64, 64, 3) and pipeline.scheduler is scheduler
    want, other_seed = (pixels(baseline, "ltx2", two_stage=True, seed=seed) for seed in (0, 1))
    assert_close_but_not_equal(got, want, other_seed)


def test_ltx2_says_what_two_stages_lack(pipeline_folder, tmp_path):
    pipeline = load_pipeline(shutil.copytree(pipeline_folder("ltx2"), tmp_path / "model"), ROWWISE)

    with pytest.raises(EngineError, match="multiples of 64"):
        generate(pipeline, Request("a cat", options={"height": 96}, two_stage=True))
    (tmp_path / "model/latent_upsampler/diffusion_pytorch_model.safetensors").unlink()
    with pytest.raises(EngineError, match=r"latent_upsampler: .*no file named"):
        generate(pipeline, Request("a cat", two_stage=True))
    shutil.rmtree(tmp_path / "model" / "latent_upsampler")
    with pytest.raises(EngineError, match="latent_upsampler: not found"):
        generate(pipeline, Request("a cat", two_stage=True))


def test_a_partly_downloaded_flux1_names_what_it_lacks(pipeline_folder, tmp_path):
    shutil.copytree(pipeline_folder("flux1"), tmp_path / "model", ignore=shutil.ignore_patterns("vae"))

    with pytest.raises(EngineError, match=r"no folder for vae\)"):
        load_pipeline(tmp_path / "model", ROWWISE)


def test_a_flux1_pipeline_quantized_in_place_saves_and_loads(device, pipeline_folder, tmp_path):
    pipeline = load_pipeline(pipeline_folder("flux1"))
    quantize(pipeline.transformer, ROWWISE)
    pipeline.to(device, torch.bfloat16).save_pretrained(tmp_path)

    again = load_pipeline(tmp_path, device=device)

    assert same_tensors(load_transformer(tmp_path), pipeline.transformer)
    assert np.array_equal(pixels(again, "flux1"), pixels(pipeline, "flux1"))


def test_both_transformers_of_wan_2_2_are_quantized(pipeline_folder, tmp_path):
    load_pipeline(pipeline_folder("wan"), transformer_2=tiny.transformer("wan")).save_pretrained(tmp_path)

    pipeline = load_pipeline(tmp_path, ROWWISE)

    assert (
        quantized_layers(pipeline.transformer).keys()
        == quantized_layers(pipeline.transformer_2).keys()
        != set()
    )


@pytest.mark.parametrize("kind", ["sequential", "block_level", "leaf_level"])
def test_offloading_a_transformer_changes_nothing(family, device, kind):
    import accelerate

    want = predict(quantize(tiny.transformer(family, device), ROWWISE), family, device)
    model = quantize(tiny.transformer(family), ROWWISE, cuda_graph=True)

    if kind == "sequential":
        accelerate.cpu_offload(model, torch.device(device), offload_buffers=True)
    else:
        model.enable_group_offload(torch.device(device), offload_type=kind, num_blocks_per_group=1)

    for _ in range(2):
        assert torch.equal(predict(model, family, device), want)
    assert not any(layer.weight.is_cuda for layer in quantized_layers(model).values())


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["flux1", "wan", "ltx2"])
@pytest.mark.parametrize("kind", ["model", "sequential"])
def test_offloading_a_pipeline_changes_nothing(family, kind, pipeline_folder):
    request = {"two_stage": family == "ltx2"}
    want = pixels(load_pipeline(pipeline_folder(family), ROWWISE, device="cuda"), family, **request)
    pipeline = load_pipeline(pipeline_folder(family), ROWWISE, cuda_graph=True)

    getattr(pipeline, f"enable_{kind}_cpu_offload")()

    assert np.array_equal(pixels(pipeline, family, **request), want)
    assert not any(parameter.is_cuda for parameter in pipeline.transformer.parameters())
