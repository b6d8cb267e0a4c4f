"""A model folder of any of the three kinds: as published, as converted, or as built."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from engine.checkpoints.fields import Fields
from engine.checkpoints.hub import download_weights, hub_name, resolve_folder
from engine.checkpoints.layout import Module, check_tensors, modules_of
from engine.checkpoints.quant_config import QuantConfig, read_quant_config
from engine.checkpoints.shards import Shards
from engine.errors import EngineError
from engine.models.config import ModelConfig
from engine.models.families import read_model_config
from engine.quant.fp4 import E8M0_NAN

# What `convert` and `build` add to a folder, and the version of that file and of the tensors' layout.
MANIFEST_FILE = "stagebot_engine.json"
FORMAT_VERSION = 1

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}


def parse_dtype(dtype: str | torch.dtype) -> torch.dtype:
    name = dtype_name(dtype)
    if name not in DTYPES:
        raise EngineError(f"unknown dtype {name!r}; the engine runs in {', '.join(DTYPES)}")
    return DTYPES[name]


def dtype_name(dtype: str | torch.dtype) -> str:
    return str(dtype).lower().removeprefix("torch.")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: ModelConfig
    quant: QuantConfig
    dtype: torch.dtype
    stop_token_ids: tuple[int, ...]
    # What `build` recorded. Only an engine has it, and only an engine's tensors are repacked.
    built_plan: Fields | None
    hub_name: str | None

    @classmethod
    def open(cls, source: str | os.PathLike[str]) -> "Checkpoint":
        """Read the configuration of a folder or a hub model. Weights are fetched and checked on first use."""
        folder = resolve_folder(source)
        fields = Fields.read(folder / "config.json")
        config = read_model_config(fields)
        quant = read_quant_config(fields, Fields.read_if_present(folder / "hf_quant_config.json"))
        manifest = Fields.read_if_present(folder / MANIFEST_FILE)
        if manifest.values and manifest.count("version") != FORMAT_VERSION:
            manifest.refuse("version", f"is not {FORMAT_VERSION}: a newer release of the engine wrote it")
        dtype = fields.choice(fields.first_of("dtype", "torch_dtype"), tuple(DTYPES), "bfloat16")
        generation = Fields.read_if_present(folder / "generation_config.json")
        stops = generation.token_ids("eos_token_id") or fields.token_ids("eos_token_id")
        plan = manifest.section("plan") if "plan" in manifest else None
        return cls(folder, config, quant, DTYPES[dtype], stops, plan, hub_name(source))

    @property
    def packed(self) -> bool:
        return self.built_plan is not None

    @cached_property
    def shards(self) -> Shards:
        return Shards(download_weights(self.hub_name, self.folder) if self.hub_name else self.folder)

    @cached_property
    def modules(self) -> list[Module]:
        """The model's modules, once the files are known to hold just their tensors."""
        # Some exporters write a tied `lm_head` out all the same.
        tied = self.config.tied_embeddings and "lm_head.weight" not in self.shards.headers
        modules = modules_of(replace(self.config, tied_embeddings=tied), self.quant)
        check_tensors(self.shards.headers, modules, self.packed, self.folder)
        return modules

    def read(self, module: Module, dtype: torch.dtype, device: torch.device) -> dict[str, Tensor]:
        """Return copies of a module's tensors: codes as they are, scales in float32, the rest in `dtype`."""
        tensors = {}
        for key, spec in module.specs(self.packed).items():
            tensor = self.shards.read(module.name + key).reshape(spec.shape)
            is_float = tensor.element_size() > 1
            target = (torch.float32 if "scale" in key else dtype) if is_float else tensor.dtype
            tensors[key] = tensor.to(device, target, copy=True)
            if "scale" in key:
                check_scale(self.folder, module.name + key, tensors[key])
            # The extremes show a NaN too, and need no second tensor of its size.
            elif is_float and not all(map(math.isfinite, tensors[key].aminmax())):
                cause = f"holds a value that is not finite in {dtype_name(dtype)}"
                raise EngineError(f"{self.folder}: {module.name + key} {cause}")
        return tensors


def check_scale(folder: Path, name: str, scale: Tensor) -> None:
    """Refuse a scale that would turn every output into NaN, with nothing to say where that came from."""
    if scale.dtype == torch.uint8:
        sound = scale.max() != E8M0_NAN
    else:
        # A scalar also divides; a row or a group of zeros may well have a scale of zero.
        values = scale.float()
        sound = (values.isfinite() & (values >= 0 if values.dim() else values > 0)).all()
    if not sound:
        raise EngineError(f"{folder}: {name} holds a scale that is not a positive, finite number")
