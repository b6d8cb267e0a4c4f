"""FLUX.1's step as a CUDA graph. On the CPU, a fake graph runs the recorded call again."""

import copy
import inspect
import io
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import wraps
from types import SimpleNamespace

import pytest
import torch
from diffusers import FirstBlockCacheConfig, FluxTransformer2DModel
from diffusers.models.transformers.transformer_flux import FluxAttnProcessor
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from engine.cli import main
from engine.runtime.cuda_graphs import reserved_graph_bytes
from engine.visual import cuda_graph, load_pipeline, quantize
from engine.visual.generation import Request, generate
from tests.engine.visual import tiny
from tests.engine.visual.tiny import PER_TENSOR, ROWWISE
from tests.engine.visual.tiny_pipelines import OPTIONS


@pytest.fixture(autouse=True)
def graphs(device, monkeypatch):
    """Counts replays, and knows which graphs are alive."""
    graphs = SimpleNamespace(made=0, replays=0, alive=weakref.WeakSet())

    def fake_capture(work, _device):
        model, result = weakref.ref(work.args[0]), work()
        function, arguments = work.func, work.args[1]
        return lambda: result[0].copy_(function(model(), arguments)[0]), result

    real_capture = cuda_graph.capture if device == "cuda" else fake_capture

    def capture(work, where):
        launch, result = real_capture(work, where)

        def counted():
            graphs.replays += 1
            launch()

        graphs.made += 1
        graphs.alive.add(counted)
        return counted, result

    monkeypatch.setattr(cuda_graph, "capture", capture)
    if device == "cpu":
        monkeypatch.setattr(cuda_graph, "_stream_of", lambda _: "cpu")
        monkeypatch.setattr(cuda_graph, "_has_free_memory", lambda _: True)
    with torch.no_grad():
        yield graphs


def inputs(device, seed=0, tokens=16):
    values = tiny.inputs("flux1", device)
    noise = torch.randn(1, tokens, 64, generator=torch.Generator().manual_seed(seed))
    image = {"hidden_states": noise.to(device, torch.bfloat16), "img_ids": values["img_ids"][:tokens]}
    return values | image | {"timestep": values["timestep"] / (1 + seed)}


def direct(model, arguments):
    return FluxTransformer2DModel.forward(model, **arguments).sample


def captured(device, config=ROWWISE):
    model = quantize(tiny.transformer("flux1", device), config, cuda_graph=True)
    for _ in range(2):
        model(**inputs(device))
    return model


@pytest.mark.parametrize("config", [ROWWISE, PER_TENSOR], ids=["rowwise", "per_tensor"])
def test_flux1_replays_from_its_third_step_bit_for_bit(device, graphs, config):
    model = quantize(tiny.transformer("flux1", device), config, cuda_graph=True)

    outputs = [model(**inputs(device, seed)).sample for seed in range(5)]

    assert (graphs.made, graphs.replays) == (1, 3)
    for seed, output in enumerate(outputs):
        assert torch.equal(output, direct(model, inputs(device, seed)))


def test_a_flux1_pipeline_makes_the_same_image_with_and_without(device, graphs, pipeline_folder):
    pipeline = load_pipeline(pipeline_folder("flux1"), ROWWISE, device=device, cuda_graph=True)
    request = Request("a red cat", options=OPTIONS["flux1"] | {"num_inference_steps": 4})
    image = generate(pipeline, request).frames[0]
    assert graphs.replays == 2

    del pipeline.transformer.forward

    assert not graphs.alive
    assert generate(pipeline, request).frames[0].tobytes() == image.tobytes()
    assert graphs.replays == 2


def test_by_default_flux1_keeps_its_own_forward(device, graphs, pipeline_folder):
    loaded = load_pipeline(pipeline_folder("flux1"), ROWWISE, device=device).transformer

    for model in (loaded, quantize(tiny.transformer("flux1", device), ROWWISE)):
        for _ in range(3):
            model(**inputs(device))
        assert "forward" not in vars(model)
    assert graphs.made == 0


def test_the_command_replays_flux1(device, graphs, pipeline_folder, tmp_path):
    paths = [f"--model_dir={pipeline_folder('flux1')}", f"--output={tmp_path}/cat.png"]
    size = ["--height=32", "--width=32", "--num_inference_steps=4", "--set=max_sequence_length=8"]

    assert main(["visual", "generate", "--prompt=a cat", f"--device={device}", *paths, *size]) == 0
    assert graphs.replays == 2


def test_flux1_keeps_one_graph_for_the_size_that_repeats(device, graphs):
    model = captured(device)

    for tokens in (8, 16, 8, 8, 8):
        arguments = inputs(device, tokens=tokens)
        assert torch.equal(model(**arguments).sample, direct(model, arguments))

    assert (graphs.made, graphs.replays, len(graphs.alive)) == (2, 2, 1)


def test_flux1_takes_positions_and_returns_tuples_in_inference_mode(device, graphs):
    model, arguments = captured(device), inputs(device, 1)
    want, image = direct(model, arguments), arguments.pop("hidden_states")

    for mode in (torch.inference_mode, nullcontext):
        with mode():
            outputs = [model(image, **arguments, return_dict=False) for _ in range(3)]
        assert all(type(output) is tuple and torch.equal(output[0], want) for output in outputs)

    assert (graphs.made, graphs.replays) == (3, 2)


def test_a_flux1_weight_written_in_place_needs_no_new_graph(device, graphs):
    model = captured(device)
    before = model(**inputs(device)).sample

    model.proj_out.bias.add_(1)

    after = model(**inputs(device)).sample
    assert torch.equal(after, direct(model, inputs(device))) and not torch.equal(after, before)
    assert (graphs.made, graphs.replays) == (1, 2)


CHANGES = {
    "data": lambda model: setattr(model.proj_out.bias, "data", model.proj_out.bias + 1),
    "parameter": lambda model: setattr(model.proj_out, "bias", nn.Parameter(model.proj_out.bias + 1)),
    "module": lambda model: setattr(model, "proj_out", nn.Identity()),
    "block": lambda model: model.single_transformer_blocks.pop(1),
    "attribute": lambda model: setattr(model.pos_embed, "theta", 3),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_flux1_is_recorded_again(device, graphs, change):
    model = captured(device)

    CHANGES[change](model)

    for _ in range(2):
        assert torch.equal(model(**inputs(device)).sample, direct(model, inputs(device)))
    assert (graphs.made, graphs.replays) == (2, 1)


class OwnProcessor(FluxAttnProcessor):
    def __call__(self, *args):
        return super().__call__(*args)


def own_forward(cls):
    original = cls.forward
    return wraps(original)(lambda self, *args, **kwargs: original(self, *args, **kwargs))


ADDITIONS = {
    "hook": lambda model, _: model.proj_out.register_forward_hook(lambda *_: None),
    "pre_hook": lambda model, _: model.proj_out.register_forward_pre_hook(lambda *_: None),
    "processor": lambda model, _: model.set_attn_processor(OwnProcessor()),
    "backend": lambda model, _: setattr(
        model.transformer_blocks[0].attn.processor, "_attention_backend", "_native_math"
    ),
    "patched_class": lambda model, patch: patch.setattr(type(model), "forward", own_forward(type(model))),
    "patched_part": lambda _, patch: patch.setattr(nn.Linear, "forward", own_forward(nn.Linear)),
    "step_cache": lambda model, _: model.enable_cache(FirstBlockCacheConfig(threshold=0)),
    "compiled_block": lambda model, _: model.norm_out.compile(backend="eager"),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_flux1_with_other_code_in_its_step_is_not_replayed(device, graphs, monkeypatch, addition):
    model = captured(device)

    ADDITIONS[addition](model, monkeypatch)

    with model.cache_context("cond"):
        for _ in range(3):
            model(**inputs(device))
    assert (graphs.made, graphs.replays, len(graphs.alive)) == (1, 0, 0)


CONTEXTS = {
    "gradients": lambda _: torch.enable_grad(),
    "autocast": lambda device: torch.autocast(device, torch.bfloat16),
    "dispatch_mode": lambda _: FlopCounterMode(display=False),
    "function_mode": torch.device,
    "global_hook": lambda _: nn.modules.module.register_module_forward_hook(lambda *_: None),
}


@pytest.mark.parametrize("context", CONTEXTS)
def test_flux1_is_not_replayed_where_each_operation_is_watched(device, graphs, context):
    model, arguments = captured(device), inputs(device)

    with CONTEXTS[context](device):
        for _ in range(3):
            model(**arguments)

    assert (graphs.made, graphs.replays) == (1, 0)


def test_flux1_is_not_replayed_with_other_attention_or_a_controlnet(device, graphs):
    model, arguments = captured(device), inputs(device)
    residuals = [torch.ones(1, 16, 128, device=device, dtype=torch.bfloat16)]

    with sdpa_kernel(SDPBackend.MATH):
        model(**arguments)
    for _ in range(3):
        model(**arguments, controlnet_block_samples=residuals)

    assert (graphs.made, graphs.replays) == (1, 0)


def test_other_threads_replay_flux1_but_do_not_record(device, graphs):
    model = quantize(tiny.transformer("flux1", device), ROWWISE, cuda_graph=True)
    step = torch.no_grad()(lambda seed: model(**inputs(device, seed)).sample)

    with ThreadPoolExecutor(1) as pool:
        want = list(pool.map(step, range(8)))
    assert graphs.made == 0
    step(0)
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(step, range(8)))

    assert graphs.replays == 8 and all(map(torch.equal, got, want))


@pytest.mark.parametrize("answers", [[False], [True, False]], ids=["before", "after"])
def test_flux1_keeps_no_graph_when_memory_is_short(device, graphs, monkeypatch, answers):
    room = iter(answers)
    monkeypatch.setattr(cuda_graph, "_has_free_memory", lambda _: next(room))
    model = captured(device)

    model(**inputs(device))

    assert graphs.replays == 0 and not graphs.alive


def test_flux1_warns_once_and_goes_on_when_recording_fails(device, monkeypatch):
    def capture(*_):
        raise torch.OutOfMemoryError("no memory")

    monkeypatch.setattr(cuda_graph, "capture", capture)
    with pytest.warns(UserWarning, match="without a CUDA graph: no memory") as warned:
        model = captured(device)
        got = model(**inputs(device)).sample

    assert sum("CUDA graph" in str(each.message) for each in warned) == 1
    assert torch.equal(got, direct(model, inputs(device)))


def test_moving_or_dropping_flux1_frees_its_graph_at_once(device, graphs):
    moved, dropped = captured(device), captured(device)
    weight = weakref.ref(dropped.proj_out.weight)

    moved.cpu() if device == "cuda" else moved._apply(torch.clone)
    assert len(graphs.alive) == 1
    del dropped

    assert not graphs.alive and weight() is None


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_of_flux1_replays_its_own_weights(device, graphs, duplicate):
    model = captured(device)
    twin = duplicate(model)
    twin.proj_out.bias.add_(1)

    outputs = [twin(**inputs(device)).sample for _ in range(3)]

    assert (graphs.made, graphs.replays) == (2, 1)
    assert torch.equal(outputs[2], direct(twin, inputs(device)))
    assert not torch.equal(outputs[2], model(**inputs(device)).sample)
    assert inspect.signature(twin.forward) == inspect.signature(tiny.transformer("flux1").forward)


@pytest.mark.parametrize("device", ["cpu"])
def test_flux1_can_still_be_exported(device):
    model, arguments = captured(device), inputs(device) | {"return_dict": False}

    exported = torch.export.export(model, (), arguments).module()

    assert tiny.cosine(exported(**arguments)[0], model(**arguments)[0]) > 0.9999


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_the_memory_of_flux1s_graph_is_counted_until_it_is_dropped(device):
    model = captured(device)
    held = reserved_graph_bytes(torch.device(device))

    del model.forward

    assert reserved_graph_bytes(torch.device(device)) < held
