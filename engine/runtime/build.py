"""The `build` command: chooses the kernels for a GPU, and repacks a checkpoint's weights for them."""

from pathlib import Path

import torch
from torch import Tensor

from engine.checkpoints.checkpoint import Checkpoint, dtype_name
from engine.checkpoints.repack import repack
from engine.checkpoints.tensor_specs import ModuleSpec
from engine.checkpoints.writer import write_model
from engine.errors import EngineError
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.kernel_plan import KernelPlan, PlanOptions, make_plan


def build(checkpoint: str | Path, output: Path, *, sm: int | None, options: PlanOptions) -> KernelPlan:
    """Write an engine for `sm` to `output`. None means this machine's GPU, or any device if it has none."""
    source = Checkpoint.open(checkpoint)
    if source.packed:
        raise EngineError(f"{source.folder}: is already a built engine; build takes a checkpoint")
    plan = make_plan(source.quant, sm_of(resolve_device(None)) if sm is None else sm, options)

    def tensors_of(module: ModuleSpec) -> dict[str, Tensor]:
        return repack(module.algo, source.read(module, source.dtype, torch.device("cpu")))

    changes = {"dtype": dtype_name(source.dtype)}
    write_model(source, output, tensors_of, config_changes=changes, manifest={"plan": plan.to_json()})
    return plan
