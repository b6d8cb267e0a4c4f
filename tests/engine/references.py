"""The sample checkpoints, and the checks of a model against their reference logits.

Each folder of `sample_checkpoints/` is a two-layer random model in its real producer's format. Its
`expected.safetensors` holds float32 logits from transformers and from ModelOpt's simulator.
"""

import json
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from engine import LLM
from engine.kernels.forward_batch import Span
from engine.kernels.support import Feature, kernel_for, why_unsupported
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.limits import Limits
from engine.runtime.model_runner import ModelRunner
from engine.runtime.tensor_parallel import TensorParallel

CHECKPOINTS = Path(__file__).parent / "sample_checkpoints"
# The published models' configurations, with no weights.
SHAPES = Path(__file__).parent / "shapes"
DTYPES = ["float32", "bfloat16"]

# For each reference: the options that ask for what it computed, and the limits in float32 and bfloat16.
_REFERENCES = {
    "unquantized": ({}, 1e-5, 0.03),
    "weight_only": ({"quantize_activations": False, "fp8_kv_cache": False}, 1e-5, 0.03),
    "quantized": ({"fp8_kv_cache": False}, 0.03, 0.10),
    "quantized_kv": ({}, 0.03, 0.12),
}
_NVFP4_BFLOAT16_LIMIT = 0.30


def error(got, want):
    """Relative L2 error. A NaN fails every comparison with a limit."""
    got, want = got.double(), want.to(got.device).double()
    assert got.shape == want.shape
    return ((got - want).norm() / want.norm()).item()


def expected(name):
    return load_file(CHECKPOINTS / name / "expected.safetensors")


def skip_unless_supported(feature, device):
    """Skip unless the SM table has a kernel for `feature` on `device`."""
    sm = sm_of(resolve_device(device))
    if kernel_for(feature, sm) is None:
        pytest.skip(why_unsupported(feature, sm))


def decoder_of(llm):
    return llm._loop.decoder


def decoded_logits(llm, ids, prompt_length):
    return stepped_logits(decoder_of(llm), ids, prompt_length, use_graphs=llm.device.type == "cuda")


def stepped_logits(decoder, ids, prompt_length, use_graphs):
    """Return the logits from position `prompt_length - 1` on, by a prefill and then decode steps."""
    decoder = replace(decoder, config=replace(decoder.config, max_positions=ids.shape[1] + 1))
    runner = ModelRunner(decoder, TensorParallel(), Limits(sequences=len(ids)), use_graphs=use_graphs)
    runner.cache.give_every_row_its_pages()
    steps = []
    for past, end in pairwise([0, *range(prompt_length, ids.shape[1] + 1)]):
        spans = [Span(row + 1, end - past, past) for row in range(len(ids))]
        hidden = runner.forward(spans, ids[:, past:end].flatten().tolist())
        steps.append(decoder.head(hidden[end - past - 1 :: end - past][: len(ids)].contiguous()))
    return torch.stack(steps, 1).float()


def check_logits(name, reference, device, dtype, **options):
    """Compare prefill, batched decode and single decode with a reference. Each uses different kernels."""
    asked, float32_limit, bfloat16_limit = _REFERENCES[reference]
    if "nvfp4" in name and reference == "quantized":
        bfloat16_limit = _NVFP4_BFLOAT16_LIMIT
    limit = float32_limit if dtype == "float32" else bfloat16_limit
    if "fp8" in name and reference != "weight_only":
        skip_unless_supported(Feature.FP8, device)
    llm = LLM(CHECKPOINTS / name, device=device, dtype=dtype, **asked, **options)
    ids, want = expected(name)["input_ids"], expected(name)[f"logits_{reference}"]

    assert error(llm.logits(ids), want) < limit, "prefill"
    assert error(decoded_logits(llm, ids, 8), want[:, 7:]) < limit, "decode of a batch"
    alone = torch.cat([decoded_logits(llm, row[None], 24) for row in ids])
    assert error(alone, want[:, 23:]) < limit, "decode of one sequence"


def check_decode_is_a_graph(name, monkeypatch):
    """After its first steps, a stream must go on with no Python in the decoder and no host sync."""
    llm = LLM(CHECKPOINTS / name, "cuda")
    request = {
        "temperature": 3.0,
        "top_k": 50,
        "top_p": 0.9,
        "seed": 1,
        "max_new_tokens": 12,
        "stop_token_ids": [],
    }
    text = llm.generate("Hello", **request).text
    pieces = llm.stream("Hello", **request)
    beginning = next(pieces)
    assert beginning != text
    monkeypatch.delattr("engine.models.decoder.Decoder.__call__")
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert beginning + "".join(pieces) == text
    finally:
        torch.cuda.set_sync_debug_mode("default")


def probe_error(name, device):
    """Return the error of layer 0's `down_proj`. Unlike logits, it proves that inputs were quantized."""
    skip_unless_supported(Feature.FP8 if "fp8" in name else Feature.NVFP4, device)
    llm = LLM(CHECKPOINTS / name, device=device, dtype="float32")
    probe = expected(name)
    return error(decoder_of(llm).blocks[0].mlp.down(probe["probe_input"].to(device)), probe["probe_output"])


def copy_checkpoint(name, folder, *, tensors=None, config=None, without=()):
    """Copy a checkpoint. `tensors` and `config` change the weights and `config.json` in place."""
    shutil.copytree(CHECKPOINTS / name, folder, ignore=shutil.ignore_patterns("expected.*", *without))
    if tensors is not None:
        weights = load_file(CHECKPOINTS / name / "model.safetensors")
        tensors(weights)
        save_file(weights, folder / "model.safetensors")
    if config is not None:
        values = json.loads((folder / "config.json").read_text())
        config(values)
        (folder / "config.json").write_text(json.dumps(values))
    return folder
