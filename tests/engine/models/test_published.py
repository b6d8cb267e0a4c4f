"""The published models: their shapes with random weights, and their real checkpoints where those are at hand.

The real ones are looked for in the folder that `LLM_MODELS_ROOT` names, each under its name in `stages.yml`.
"""

import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from engine import LLM
from engine.checkpoints.checkpoint import Checkpoint
from engine.kernels.support import Feature
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.kernel_plan import PlanOptions, make_plan
from engine.runtime.loader import load_decoder
from engine.runtime.tensor_parallel import TensorParallel
from tests.engine.references import SHAPES, skip_unless_supported, stepped_logits

pytestmark = pytest.mark.slow


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize(
    ("model", "limit"), [("nemotron-mini-4b", 0.12), ("gpt-oss-20b", 0.03), ("gpt-oss-120b", 0.03)]
)
def test_two_layers_at_the_published_shape(model, limit, batch):
    """Tuned tiles, launched early and replayed, against plain torch, within the tiny models' limits."""
    source, device = Checkpoint.open(SHAPES / model), resolve_device("cuda")
    if source.quant.fp8_kv_cache:
        skip_unless_supported(Feature.FP8, "cuda")
    source = replace(
        source, config=replace(source.config, windows=source.config.windows[:2], vocab_size=8192)
    )
    ids = torch.randint(8192, (batch, 152), generator=torch.Generator().manual_seed(0))

    def logits(sm):
        plan = make_plan(source.quant, sm, PlanOptions())
        decoder = load_decoder(source, plan, source.dtype, device, TensorParallel(), random_weights=True)
        return stepped_logits(decoder, ids, 140, use_graphs=sm is not None).flatten(0, 1)

    got, want = logits(sm_of(device)), logits(None)
    assert got.isfinite().all()
    # The median, since a token whose router has a near tie may go to another expert.
    assert ((got - want).norm(dim=1) / want.norm(dim=1)).median() < limit
    assert torch.equal(logits(sm_of(device)), got), "a result that moves between runs is a race"


@pytest.mark.parametrize("model", ["nemotron-mini-4b", "llama", "gpt-oss-20b", "gpt-oss-120b"])
def test_the_real_checkpoint(model):
    root = os.environ.get("LLM_MODELS_ROOT")
    if not root or not (Path(root) / model).is_dir():
        pytest.skip(f"no weights: put the checkpoint in $LLM_MODELS_ROOT/{model}")
    facts = {
        "The capital of Italy is Rome. The capital of France is": "Paris",
        "Monday, Tuesday, Wednesday,": "Thursday",
        "1, 2, 3, 4, 5, 6, 7,": "8, 9",
    }
    llm = LLM(Path(root) / model)
    for answer, completion in zip(facts.values(), llm.generate(list(facts), max_new_tokens=12), strict=True):
        assert answer in completion.text
    assert "Paris" in "".join(
        llm.stream([{"role": "user", "content": "What is the capital of France?"}], max_new_tokens=200)
    )
