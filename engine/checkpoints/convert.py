"""The `convert` command: checks a checkpoint, casts it to one dtype, and optionally quantizes it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from engine.checkpoints.checkpoint import Checkpoint, dtype_name, parse_dtype
from engine.checkpoints.quant_config import CheckpointQuant
from engine.checkpoints.tensor_specs import ModuleSpec, check_fits
from engine.checkpoints.writer import write_model
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo
from engine.quant.rowwise import quantize_fp8_rowwise


def convert(
    model: str | Path,
    output: Path,
    *,
    dtype: str | None = None,
    quant_algo: str | None = None,
    exclude: tuple[str, ...] = (),
) -> None:
    """Convert a folder or hub model. `exclude` holds globs of the modules to leave unquantized."""
    algo = None if quant_algo is None else quant_algo.strip().upper()
    source = Checkpoint.open(model)
    if source.packed:
        raise EngineError(f"{source.folder}: is a built engine; convert takes a checkpoint")
    target = source.dtype if dtype is None else parse_dtype(dtype)
    wanted = _quantization(source, algo, exclude)
    changes: dict[str, Any] = {"dtype": dtype_name(target)}
    if wanted.algo is not None:
        ignore = list(wanted.exclude)
        changes["quantization_config"] = {"quant_method": "modelopt", "quant_algo": algo, "ignore": ignore}

    def tensors_of(module: ModuleSpec) -> dict[str, Tensor]:
        tensors = source.read(module, target, torch.device("cpu"))
        if module.is_linear and wanted.scheme_of(module.name[:-1]):
            tensors["weight"], tensors["weight_scale"] = quantize_fp8_rowwise(tensors["weight"])
        return tensors

    write_model(source, output, tensors_of, config_changes=changes, manifest={})


def _quantization(source: Checkpoint, algo: str | None, exclude: tuple[str, ...]) -> CheckpointQuant:
    """Return the quantization to apply, which is none if the source already uses `algo`."""
    if algo is None or algo == source.quant.algo:
        if exclude:
            raise EngineError("--exclude_modules applies only when --quant_algo quantizes the checkpoint")
        return CheckpointQuant()
    if source.quant != CheckpointQuant():
        raise EngineError(f"{source.folder}: is already quantized, so it cannot become {algo}")
    if algo != QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN:
        raise EngineError(
            f"convert cannot quantize to {algo}; it offers {QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN}, "
            "which needs no calibration"
        )
    quant = CheckpointQuant.uniform(QuantAlgo(algo), ("lm_head", *exclude))
    check_fits(source.config, quant, source.folder)
    for pattern in exclude:
        alone = replace(quant, exclude=(pattern,))
        if pattern.startswith("re:") or all(alone.scheme_of(module.name[:-1]) for module in source.modules):
            raise EngineError(f"--exclude_modules: {pattern!r} is not a glob that matches a module")
    return quant
