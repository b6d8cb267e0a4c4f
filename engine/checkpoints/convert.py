"""`convert`: a published checkpoint, checked, cast to one dtype and, if asked, quantized."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from engine.checkpoints.folder import Checkpoint, dtype_name, parse_dtype
from engine.checkpoints.layout import Module
from engine.checkpoints.output import write_model
from engine.checkpoints.quant_config import QuantConfig
from engine.errors import EngineError
from engine.quant.algo import QuantAlgo
from engine.quant.rowwise import quantize_fp8_rowwise


def convert(
    model: str | Path,
    output: Path,
    *,
    dtype: str | None = None,
    quant_algo: str | None = None,
    exclude: tuple[str, ...] = (),
) -> None:
    """Write the folder or hub model `model` to `output`. `exclude` names modules that `quant_algo` leaves."""
    algo = None if quant_algo is None else QuantAlgo.parse(quant_algo)
    source = Checkpoint.open(model)
    if source.packed:
        raise EngineError(f"{source.folder}: is a built engine; convert takes a checkpoint")
    target = source.dtype if dtype is None else parse_dtype(dtype)
    wanted = _quantization(source, algo, exclude)
    changes: dict[str, Any] = {"dtype": dtype_name(target)}
    if wanted.algo is not None:
        ignore = ["lm_head", *exclude]
        changes["quantization_config"] = {"quant_method": "modelopt", "quant_algo": algo, "ignore": ignore}

    def tensors_of(module: Module) -> dict[str, Tensor]:
        tensors = source.read(module, target, torch.device("cpu"))
        if module.is_linear and wanted.algo_of(module.name[:-1]):
            tensors["weight"], tensors["weight_scale"] = quantize_fp8_rowwise(tensors["weight"])
        return tensors

    write_model(source, output, tensors_of, config_changes=changes, manifest={})


def _quantization(source: Checkpoint, algo: QuantAlgo | None, exclude: tuple[str, ...]) -> QuantConfig:
    """Return the quantizing that is left to do."""
    if algo is None or algo is source.quant.algo:
        if exclude:
            raise EngineError("--exclude_modules applies only when --quant_algo quantizes the checkpoint")
        return QuantConfig()
    if source.quant != QuantConfig():
        raise EngineError(f"{source.folder}: is already quantized, so it cannot become {algo}")
    if algo is not QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN:
        raise EngineError(
            f"convert cannot quantize to {algo}; it offers {QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN}, "
            "which needs no calibration"
        )
    names = [module.name[:-1] for module in source.modules]
    for pattern in exclude:
        if pattern.startswith("re:") or all(QuantConfig(algo, exclude=(pattern,)).algo_of(n) for n in names):
            raise EngineError(f"--exclude_modules: {pattern!r} is not a glob that matches a module")
    return QuantConfig(algo, exclude=exclude)
