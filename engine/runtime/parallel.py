"""Tensor parallelism for dense models: each process holds a share of the heads and of the MLP."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from engine.checkpoints.layout import INPUT_DIMS, OUTPUT_DIMS
from engine.checkpoints.quant_config import QuantConfig
from engine.errors import EngineError
from engine.models.config import ModelConfig
from engine.quant.algo import QuantAlgo
from engine.quant.fp4 import NVFP4_GROUP

_SPLIT_BY_OUTPUT = ("q_proj.", "k_proj.", "v_proj.", "gate_proj.", "up_proj.")
_SPLIT_BY_INPUT = ("o_proj.", "down_proj.")


def device_of_rank(device: str | torch.device | None) -> str | torch.device | None:
    """Give each of `torchrun`'s processes a GPU of its own, unless `device` names one."""
    wants_gpu = torch.cuda.is_available() if device is None else str(device).lower() == "cuda"
    return f"cuda:{os.environ['LOCAL_RANK']}" if wants_gpu and "LOCAL_RANK" in os.environ else device


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that run one model. The default is a process on its own."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Ranks":
        """Use the default process group, and start it if the process came from `torchrun`."""
        if not distributed.is_initialized():
            if "WORLD_SIZE" not in os.environ:
                raise EngineError("tensor_parallel needs a process group: start the program with torchrun")
            if device.type == "cuda":
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_leave)
        return cls(distributed.get_rank(), distributed.get_world_size())

    def check(self, config: ModelConfig, quant: QuantConfig) -> None:
        if self.size == 1:
            return
        if config.experts:
            raise EngineError("tensor parallelism is for dense models, and this one has experts")
        unit = NVFP4_GROUP if quant.algo is QuantAlgo.NVFP4 else 1
        for what, count, needed in (
            ("KV heads", config.kv_heads, self.size),
            ("attention outputs", config.heads * config.head_size, self.size * unit),
            ("MLP channels", config.mlp_size, self.size * unit),
        ):
            if count % needed:
                raise EngineError(f"{self.size} processes cannot share {count} {what} evenly")

    def share(self, module: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return this process's part of the packed module called `module`."""
        by_input = module.endswith(_SPLIT_BY_INPUT)
        if self.size == 1 or not (by_input or module.endswith(_SPLIT_BY_OUTPUT)):
            return tensors
        dims = INPUT_DIMS if by_input else OUTPUT_DIMS
        mine = dict(tensors)
        for key in dims.keys() & tensors.keys():
            part = tensors[key].chunk(self.size, dims[key])[self.rank]
            mine[key] = part.clone(memory_format=torch.contiguous_format)
        if by_input and self.rank > 0:
            # The partial results are summed, and the bias must count once.
            mine.pop("bias", None)
        return mine

    def all_reduce(self, x: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(x)
        return x

    def agree(self, tokens: Tensor) -> Tensor:
        """Give every process the first one's tokens, since each draws random numbers of its own."""
        if self.size > 1:
            distributed.broadcast(tokens, 0)
        return tokens


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
