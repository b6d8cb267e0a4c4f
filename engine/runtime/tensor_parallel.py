"""Tensor parallelism for dense models: each process holds a slice of the heads and of the MLP."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from engine.checkpoints.quant_config import CheckpointQuant
from engine.checkpoints.tensor_specs import INPUT_DIMS, OUTPUT_DIMS
from engine.config.model import ModelConfig
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo
from engine.quant.fp4 import NVFP4_GROUP

_SPLIT_BY_OUTPUT = ("q_proj.", "k_proj.", "v_proj.", "gate_proj.", "up_proj.")
_SPLIT_BY_INPUT = ("o_proj.", "down_proj.")


def device_of_rank(device: str | torch.device | None) -> str | torch.device | None:
    """Return this `torchrun` process's own GPU, unless `device` is the CPU or has an index."""
    wants_gpu = torch.cuda.is_available() if device is None else str(device).lower() == "cuda"
    return f"cuda:{os.environ['LOCAL_RANK']}" if wants_gpu and "LOCAL_RANK" in os.environ else device


@dataclass(frozen=True)
class TensorParallel:
    """This process's rank among those that run one model. The default is a single process."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "TensorParallel":
        """Use the default process group, and start it if the process came from `torchrun`."""
        if not distributed.is_initialized():
            if "WORLD_SIZE" not in os.environ:
                raise EngineError("tensor_parallel needs a process group: start the program with torchrun")
            if device.type == "cuda":
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_destroy_process_group)
        return cls(distributed.get_rank(), distributed.get_world_size())

    def check(self, config: ModelConfig, quant: CheckpointQuant) -> None:
        if self.size == 1:
            return
        if config.experts:
            raise EngineError("tensor parallelism is for dense models, and this one has experts")
        unit = NVFP4_GROUP if any(scheme.weights is QuantAlgo.NVFP4 for scheme in quant.schemes) else 1
        for what, count, needed in (
            ("KV heads", config.kv_heads, self.size),
            ("attention outputs", config.heads * config.head_size, self.size * unit),
            ("MLP channels", config.mlp_size, self.size * unit),
        ):
            if count % needed:
                raise EngineError(f"{self.size} processes cannot share {count} {what} evenly")

    def split(self, module: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return this process's slice of a module's packed tensors."""
        by_input = module.endswith(_SPLIT_BY_INPUT)
        if self.size == 1 or not (by_input or module.endswith(_SPLIT_BY_OUTPUT)):
            return tensors
        dims = INPUT_DIMS if by_input else OUTPUT_DIMS
        own = dict(tensors)
        for key in dims.keys() & tensors.keys():
            part = tensors[key].chunk(self.size, dims[key])[self.rank]
            own[key] = part.clone(memory_format=torch.contiguous_format)
        if by_input and self.rank > 0:
            # The ranks' results are summed, so only rank 0 adds the bias.
            own.pop("bias", None)
        return own

    def all_reduce(self, x: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(x)
        return x

    def broadcast(self, tokens: Tensor) -> Tensor:
        """Return rank 0's tokens in every process, since each would sample different ones."""
        if self.size > 1:
            distributed.broadcast(tokens, 0)
        return tokens


def _destroy_process_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
