"""Reading a diffusers folder, and quantizing each weight as it is read."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diffusers
import torch
from accelerate import init_empty_weights
from safetensors import SafetensorError
from torch import Tensor, nn

from engine.checkpoints.fields import Fields
from engine.checkpoints.folder import check_scale, parse_dtype
from engine.checkpoints.layout import FP8, Module, Spec, check_tensors
from engine.checkpoints.shards import Shards
from engine.errors import EngineError
from engine.layers.rowwise_linear import RowwiseLinear
from engine.quant.algo import QuantAlgo
from engine.runtime.devices import resolve_device
from engine.visual.config import QuantConfig
from engine.visual.families import FAMILIES, family_named
from engine.visual.per_tensor_linear import PerTensorLinear
from engine.visual.swapping import chosen_layers, finish, quantized_layer

_WEIGHTS_STEM = "diffusion_pytorch_model"
_PIPELINE_INDEX = "model_index.json"


def load_transformer(
    folder: str | os.PathLike[str],
    quant_config: Mapping[str, Any] | QuantConfig | None = None,
    *,
    device: str | torch.device = "cpu",
    dtype: str | torch.dtype = torch.bfloat16,
) -> Any:
    """Return the transformer in `folder`, which is its own or its pipeline's, quantized on `device`.

    Only one unquantized weight is in memory at a time. Without `quant_config`, the transformer is as it was
    saved, quantized or not.
    """
    path = _existing(folder)
    if (path / _PIPELINE_INDEX).exists():
        path /= "transformer"
    fields = Fields.read(path / "config.json")
    config, stored = _resolve_config(path, fields, quant_config)
    model = _empty_model(path, fields)
    reader = _Reader(path, model, resolve_device(device), parse_dtype(dtype))
    chosen = set(chosen_layers(model, config)) if config else set()
    reader.check(config.quant_algo if config and stored else None)

    for name, module in list(model.named_modules()):
        if config and name in chosen and name in reader.coded:
            model.set_submodule(name, reader.coded_layer(name, module))
        elif config and name in chosen and not stored:
            model.set_submodule(name, reader.quantizing(name, module, config.quant_algo))
        else:
            module.load_state_dict(reader.tensors(name, module), strict=False, assign=True)
    if config:
        finish(model, config)
    return model.to(reader.device).eval()


def load_pipeline(
    folder: str | os.PathLike[str],
    quant_config: Mapping[str, Any] | QuantConfig | None = None,
    *,
    device: str | torch.device = "cpu",
    dtype: str | torch.dtype = torch.bfloat16,
    **components: Any,
) -> Any:
    """Return the ordinary diffusers pipeline in `folder`, with its transformers from `load_transformer`.

    Further arguments go to the pipeline's `from_pretrained`.
    """
    path = _existing(folder)
    cls = _pipeline_class(path)
    for name in transformer_folders(path):
        if name not in components:
            components[name] = load_transformer(path / name, quant_config, device=device, dtype=dtype)
    try:
        pipeline = cls.from_pretrained(
            str(path), dtype=parse_dtype(dtype), use_safetensors=True, **components
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise EngineError(f"{path}: {error}") from error
    return pipeline.to(resolve_device(device))


def transformer_folders(folder: str | os.PathLike[str]) -> dict[str, Fields]:
    """Return the config of each transformer of a pipeline, by the name of its folder. Wan 2.2 has two."""
    path = _existing(folder)
    index = Fields.read(path / _PIPELINE_INDEX)
    names = [
        name
        for name, entry in index.values.items()
        if name.isidentifier() and isinstance(entry, list) and entry and str(entry[-1]) in FAMILIES
    ]
    if not names:
        raise EngineError(f"{path / _PIPELINE_INDEX}: has none of these transformers: {', '.join(FAMILIES)}")
    return {name: Fields.read(path / name / "config.json") for name in names}


def _pipeline_class(path: Path) -> Any:
    # DiffusionPipeline.from_pretrained would find the class too, but it silently drops a component that
    # it is given if the class calls that one optional, as Wan's does its transformer.
    index = Fields.read(path / _PIPELINE_INDEX)
    cls = getattr(diffusers, index.text("_class_name"), None)
    if not isinstance(cls, type) or not issubclass(cls, diffusers.DiffusionPipeline):
        index.refuse("_class_name", f"names no pipeline of diffusers {diffusers.__version__}")
    return cls


def _existing(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise EngineError(f"{folder}: no such folder; `hf download NAME --local-dir FOLDER` fetches a model")
    return path


def _resolve_config(
    path: Path, fields: Fields, quant_config: Mapping[str, Any] | QuantConfig | None
) -> tuple[QuantConfig | None, bool]:
    """Return the config to load with, and whether the files hold codes already."""
    asked = None if quant_config is None else QuantConfig.parse(quant_config)
    if "quantization_config" not in fields:
        return asked, asked is not None and not asked.dynamic_weight_quant
    try:
        stored = QuantConfig.from_stored(fields.values["quantization_config"])
    except EngineError as error:
        raise EngineError(f"{path / 'config.json'}: {error}") from None
    if asked and asked.quant_algo != stored.quant_algo:
        raise EngineError(f"{path}: is quantized as {stored.quant_algo}, so cannot become {asked.quant_algo}")
    return asked or stored, True


def _empty_model(path: Path, fields: Fields) -> Any:
    try:
        cls = getattr(diffusers, family_named(fields.values.get("_class_name")).class_name)
        with init_empty_weights(include_buffers=False):
            return cls.from_config({k: v for k, v in fields.values.items() if k != "quantization_config"})
    except (TypeError, ValueError, RuntimeError, ArithmeticError) as error:
        raise EngineError(f"{path / 'config.json'}: {error}") from error


class _Reader:
    """A transformer's tensors, checked against the model and then copied to the device module by module."""

    def __init__(self, folder: Path, model: Any, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self._folder, self._model, self._dtype = folder, model, dtype
        self._shards = Shards(folder, stem=_WEIGHTS_STEM)
        self._in_float32 = set(model._keep_in_fp32_modules or ())
        self._keys: dict[str, list[str]] = {}
        for name in model.state_dict():
            self._keys.setdefault(name.rpartition(".")[0], []).append(name)
        self._algo: QuantAlgo | None = None
        # The linear layers whose weights are stored as FP8 codes.
        self.coded = {
            name
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear) and self._shards.headers.get(f"{name}.weight", ("",))[0] in FP8
        }

    def check(self, algo: QuantAlgo | None) -> None:
        """Raise unless the files hold just the model's tensors. `algo` is how they claim to be stored."""
        if algo and not self.coded:
            raise EngineError(f"{self._folder}: holds no FP8 weights; set `dynamic` to true to quantize it")
        if self.coded and not algo:
            raise EngineError(
                f"{self._folder}: {min(self.coded)}.weight is FP8 already, and config.json does not say how: "
                "give its quant_algo, with `dynamic` false"
            )
        self._algo = algo
        specs = {name: Spec(tuple(tensor.shape)) for name, tensor in self._model.state_dict().items()}
        for name in self.coded:
            shape = specs[f"{name}.weight"].shape
            specs[f"{name}.weight"] = Spec(shape, FP8)
            specs[f"{name}.weight_scale"] = Spec(() if algo == QuantAlgo.FP8 else shape[:1])
            if algo == QuantAlgo.FP8 and f"{name}.input_scale" in self._shards.headers:
                specs[f"{name}.input_scale"] = Spec(())
        obsolete = self._model._keys_to_ignore_on_load_unexpected or ()
        found = {
            name: header
            for name, header in self._shards.headers.items()
            if name in specs or not any(re.search(pattern, name) for pattern in obsolete)
        }
        check_tensors(found, [Module("", specs, specs)], False, self._folder)

    def tensors(self, name: str, module: nn.Module) -> dict[str, Tensor]:
        """Return a module's own tensors as floats. Stored codes are multiplied out."""
        tensors = {}
        for full_name in self._keys.get(name, ()):
            key = full_name.rpartition(".")[2]
            tensor = self._shards.read(full_name).reshape(getattr(module, key).shape)
            if name in self.coded and key == "weight":
                tensor = tensor.float() * self._scale(f"{name}.weight_scale").cpu().reshape(-1, 1)
            dtype = torch.float32 if self._in_float32.intersection(full_name.split(".")) else self._dtype
            # A copy, so that the model outlives its files and can be saved over them.
            tensors[key] = tensor.to(self.device, dtype, copy=True)
        return tensors

    def quantizing(self, name: str, linear: nn.Module, algo: QuantAlgo) -> RowwiseLinear:
        """Return the layer of a weight that is stored unquantized. On a CPU, that is never even copied."""
        weight = self._shards.read(f"{name}.weight").to(self.device, self._dtype)
        return quantized_layer(algo, weight, self._bias(name, linear))

    def coded_layer(self, name: str, linear: nn.Module) -> RowwiseLinear:
        """Return the layer of stored codes and scales."""
        codes = self._shards.read(f"{name}.weight").to(self.device, copy=True)
        scale = self._scale(f"{name}.weight_scale")
        bias = self._bias(name, linear)
        if self._algo != QuantAlgo.FP8:
            return RowwiseLinear(codes, scale.flatten(), bias)
        calibrated = f"{name}.input_scale" in self._shards.headers
        input_scale = self._scale(f"{name}.input_scale").reshape(()) if calibrated else None
        return PerTensorLinear(codes, scale.reshape(()), bias, input_scale)

    def _bias(self, name: str, linear: nn.Module) -> Tensor | None:
        if linear.bias is None:
            return None
        return self._shards.read(f"{name}.bias").flatten().to(self.device, self._dtype, copy=True)

    def _scale(self, name: str) -> Tensor:
        scale = self._shards.read(name).to(self.device, torch.float32, copy=True)
        check_scale(self._folder, name, scale.squeeze())
        return scale
