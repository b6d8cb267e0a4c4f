"""`build`: a checkpoint repacked for the kernels, with the plan that chose them."""

from pathlib import Path

import torch
from torch import Tensor

from engine.checkpoints.folder import Checkpoint, dtype_name
from engine.checkpoints.layout import Module
from engine.checkpoints.output import write_model
from engine.checkpoints.repack import repack
from engine.errors import EngineError
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.plan import Options, Plan, make_plan


def build(checkpoint: str | Path, output: Path, *, sm: int | None, options: Options) -> Plan:
    """Write an engine for `sm` to `output`. None means the GPU present, or any device if there is none."""
    source = Checkpoint.open(checkpoint)
    if source.packed:
        raise EngineError(f"{source.folder}: is already a built engine; build takes a checkpoint")
    plan = make_plan(source.quant, sm_of(resolve_device(None)) if sm is None else sm, options)

    def tensors_of(module: Module) -> dict[str, Tensor]:
        return repack(module.algo, source.read(module, source.dtype, torch.device("cpu")))

    changes = {"dtype": dtype_name(source.dtype)}
    write_model(source, output, tensors_of, config_changes=changes, manifest={"plan": plan.record()})
    return plan
