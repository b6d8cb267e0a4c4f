"""Opens a model folder: a published checkpoint, the output of `convert`, or the output of `build`."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from pydantic import StrictInt
from torch import Tensor

from engine.checkpoints.hub import download_weights, hub_name, resolve_folder
from engine.checkpoints.producers.methods import read_quant_config
from engine.checkpoints.quant_config import CheckpointQuant
from engine.checkpoints.shards import Shards
from engine.checkpoints.tensor_names import stored_names
from engine.checkpoints.tensor_specs import ModuleSpec, check_fits, check_tensors, module_specs
from engine.config.fields import Fields
from engine.config.model import ModelConfig
from engine.errors import EngineError
from engine.models.families import read_model_config
from engine.quant.fp4 import E8M0_NAN

# The file that `convert` and `build` add. Its version also covers the layout of the tensors.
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
    quant: CheckpointQuant
    dtype: torch.dtype
    stop_token_ids: tuple[int, ...]
    # `generation_config.json`, or `config.json` if there is none, as in transformers.
    generation: Fields
    # The kernel plan that `build` stored. A folder that has one also has repacked tensors.
    built_plan: Fields | None
    hub_name: str | None

    @classmethod
    def open(cls, source: str | os.PathLike[str]) -> "Checkpoint":
        """Read the configuration of a folder or a hub model. Weights are fetched and checked on first use."""
        folder = resolve_folder(source)
        fields = Fields.read(folder / "config.json")
        config = read_model_config(fields)
        quant = read_quant_config(fields, Fields.read_if_present(folder / "hf_quant_config.json"))
        check_fits(config, quant, folder)
        manifest = Fields.read_if_present(folder / MANIFEST_FILE)
        if manifest.values and manifest.count("version") != FORMAT_VERSION:
            manifest.refuse("version", f"is not {FORMAT_VERSION}: a newer release of the engine wrote it")
        dtype = fields.choice(fields.first_of("dtype", "torch_dtype"), tuple(DTYPES), "bfloat16")
        generation_file = folder / "generation_config.json"
        generation = Fields.read(generation_file) if generation_file.exists() else fields
        stops = _eos_token_ids(generation) or _eos_token_ids(fields)
        plan = manifest.section("plan") if "plan" in manifest else None
        return cls(folder, config, quant, DTYPES[dtype], stops, generation, plan, hub_name(source))

    @property
    def packed(self) -> bool:
        return self.built_plan is not None

    @property
    def repetition_penalty(self) -> float:
        return self.generation.number("repetition_penalty", 1.0)

    @cached_property
    def shards(self) -> Shards:
        return Shards(download_weights(self.hub_name, self.folder) if self.hub_name else self.folder)

    @cached_property
    def modules(self) -> list[ModuleSpec]:
        """The model's modules. Raises unless the files hold exactly their tensors."""
        names = self._stored_names
        has_head = any(name.startswith("lm_head.") for name in names)
        modules = module_specs(
            # Some exporters write `lm_head` even when it is tied to the embeddings.
            replace(self.config, tied_embeddings=self.config.tied_embeddings and not has_head),
            self.quant,
            # An FP8 cache may have no scales, which means 1. ModelOpt's default export has none.
            cache_scales=any(name.endswith((".k_scale", ".v_scale")) for name in names),
            # Many configs do not list `lm_head` among the layers that were left out.
            quantized_head="lm_head.weight_scale" in names,
        )
        wanted = {m.name + key: spec for m in modules for key, spec in m.specs(self.packed).items()}
        check_tensors({name: self.shards.headers[names[name]] for name in names}, wanted, self.folder)
        return modules

    @cached_property
    def _stored_names(self) -> dict[str, str]:
        return stored_names(self.shards.headers, self.config.tied_embeddings)

    def read(self, module: ModuleSpec, dtype: torch.dtype, device: torch.device) -> dict[str, Tensor]:
        """Return a module's tensors: FP8 and FP4 as stored, scales in float32, the rest in `dtype`."""
        tensors = {}
        for key, spec in module.specs(self.packed).items():
            name = self._stored_names[module.name + key]
            tensor = self.shards.read(name).reshape(spec.shape)
            is_float = tensor.element_size() > 1
            target = (torch.float32 if "scale" in key else dtype) if is_float else tensor.dtype
            tensors[key] = tensor.to(device, target, copy=True)
            if "scale" in key:
                check_scale(self.folder, name, tensors[key])
            # `aminmax` finds NaN too, and unlike `isfinite` allocates no tensor of the same size.
            elif is_float and not all(map(math.isfinite, tensors[key].aminmax())):
                cause = f"holds a value that is not finite in {dtype_name(dtype)}"
                raise EngineError(f"{self.folder}: {name} {cause}")
        return tensors


def _eos_token_ids(fields: Fields) -> tuple[int, ...]:
    if isinstance(fields.values.get("eos_token_id"), list):
        return fields.get("eos_token_id", tuple[StrictInt, ...])
    return (fields.get("eos_token_id", StrictInt),) if "eos_token_id" in fields else ()


def check_scale(folder: Path, name: str, scale: Tensor) -> None:
    """Refuse a scale that would silently turn every output into NaN."""
    if scale.dtype == torch.uint8:
        valid = scale.max() != E8M0_NAN
    else:
        # A scalar scale is also a divisor, so it cannot be 0. The scale of an all-zero row or group can.
        values = scale.float()
        valid = (values.isfinite() & (values >= 0 if values.dim() else values > 0)).all()
    if not valid:
        raise EngineError(f"{folder}: {name} holds a scale that is not a positive, finite number")
