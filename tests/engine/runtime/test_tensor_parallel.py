"""Dense models shared between two processes equal the same models in one."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from engine import LLM, EngineError
from engine.checkpoints.checkpoint import Checkpoint
from engine.runtime.tensor_parallel import TensorParallel, device_of_rank
from tests.engine.references import CHECKPOINTS, copy_checkpoint, decoder_of, error, expected

# A process scales a token by its own share of it, so row-wise FP8 rounds otherwise than in one process.
LIMITS = {"llama_biased": 1e-5, "nemotron_fp8_kv": 0.03, "llama_nvfp4": 0.03, "llama_fp8_rowwise": 0.10}


def llama_with_biases(folder):
    def add_biases(tensors):
        generator = torch.Generator().manual_seed(0)
        for name in [name for name in tensors if name.endswith("_proj.weight")]:
            tensors[name.replace("weight", "bias")] = torch.randn(len(tensors[name]), generator=generator) / 4

    return copy_checkpoint(
        "llama_bf16",
        folder,
        tensors=add_biases,
        config=lambda c: c.update(attention_bias=True, mlp_bias=True),
    )


def run_two_processes(backend, devices, folder, models):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-m", "tests.engine.runtime.parallel_worker"]
    processes = [
        subprocess.Popen(
            [*command, str(rank), backend, device, folder, *models],
            cwd=Path(__file__).parents[3],
            env=environment,
        )
        for rank, device in enumerate(devices)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize(
    ("backend", "devices"),
    [
        pytest.param("gloo", ("cpu", "cpu"), id="cpu", marks=pytest.mark.slow),
        pytest.param("gloo", ("cuda:0", "cuda:0"), id="one_gpu", marks=pytest.mark.gpu),
        pytest.param("nccl", ("cuda:0", "cuda:1"), id="two_gpus", marks=pytest.mark.gpu),
    ],
)
def test_two_processes_equal_one(backend, devices, tmp_path):
    if backend == "nccl" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    models = [
        llama_with_biases(tmp_path / "llama_biased"),
        *(CHECKPOINTS / name for name in list(LIMITS)[1:]),
    ]
    first, second = run_two_processes(backend, devices, tmp_path, models)

    for model in models:
        whole, shared = LLM(model, devices[0], "float32"), first[model.name]
        assert error(shared["logits"], whole.logits(expected("llama_bf16")["input_ids"])) < LIMITS[model.name]
        assert shared["down_inputs"] * 2 == decoder_of(whole).blocks[0].mlp.down.weight.shape[1]
        assert shared["sampled"] == second[model.name]["sampled"]
        assert shared["stopped"] == second[model.name]["stopped"]
        assert [reason for reason, _ in shared["stopped"]] == ["stop", "length"]
    alone = LLM(models[0], devices[0], "float32").generate(["Hello there", "Hi"], max_new_tokens=6)
    assert first["llama_biased"]["greedy"] == [completion.token_ids for completion in alone]


@pytest.mark.parametrize(
    ("name", "size", "complaint"),
    [("llama_bf16", 4, "cannot share 2 KV heads"), ("gpt_oss_mxfp4", 2, "dense models")],
)
def test_a_model_that_cannot_be_shared_is_refused(name, size, complaint):
    source = Checkpoint.open(CHECKPOINTS / name)
    with pytest.raises(EngineError, match=complaint):
        TensorParallel(0, size).check(source.config, source.quant)


@pytest.mark.parametrize(
    ("asked", "given"), [(None, "cuda:1"), ("cuda", "cuda:1"), ("cuda:0", "cuda:0"), ("cpu", "cpu")]
)
def test_each_process_of_torchrun_gets_a_gpu_of_its_own(asked, given, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert device_of_rank(asked) == given


def test_without_a_process_group_the_error_says_how_to_start_one(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    with pytest.raises(EngineError, match="torchrun"):
        LLM(CHECKPOINTS / "llama_bf16", "cpu", tensor_parallel=True)
