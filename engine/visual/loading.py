"""Loads a diffusers folder, quantizing each weight as it is read."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import diffusers
import torch
from accelerate import init_empty_weights
from safetensors import SafetensorError
from torch import Tensor, nn

from engine.checkpoints.checkpoint import check_scale, parse_dtype
from engine.checkpoints.shards import Shards
from engine.checkpoints.tensor_specs import FP8, TensorSpec, check_tensors
from engine.config.fields import Fields
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo
from engine.runtime.devices import resolve_device
from engine.visual import saved_format
from engine.visual.config import QuantConfig
from engine.visual.families import FAMILIES, family_named
from engine.visual.per_tensor_linear import PerTensorLinear
from engine.visual.quantization import finish_quantizing, layers_to_quantize, quantized_layer
from engine.visual.rowwise_linear import RowwiseLinear

_WEIGHTS_STEM = "diffusion_pytorch_model"
_PIPELINE_INDEX = "model_index.json"
# Tensors that `fuse_qkv_projections` adds to a model, and that its config does not mention.
_FUSED = (".to_qkv.weight", ".to_kv.weight")


def load_transformer(
    folder: str | os.PathLike[str],
    quant_config: Mapping[str, Any] | QuantConfig | None = None,
    *,
    device: str | torch.device = "cpu",
    dtype: str | torch.dtype = torch.bfloat16,
    cuda_graph: bool = False,
) -> Any:
    """Load the transformer from its own folder or its pipeline's, quantized on `device`.

    Only one unquantized weight is in memory at a time. Without `quant_config`, the transformer is loaded as
    it was saved, quantized or not. See `quantize` for `cuda_graph`.
    """
    path = _existing_folder(folder)
    if (path / _PIPELINE_INDEX).exists():
        path /= "transformer"
    fields = Fields.read(path / "config.json")
    config = _resolve_config(path, fields, quant_config)
    stored_algo = config.quant_algo if config and not config.dynamic_weight_quant else None
    shards = Shards(path, stem=_WEIGHTS_STEM)
    model = _empty_model(path, fields, shards)
    chosen = set(layers_to_quantize(model, config)) if config else set()
    reader = _WeightReader(path, shards, model, resolve_device(device), parse_dtype(dtype))
    reader.check(stored_algo)
    # Layers that the checkpoint left unquantized stay so, and join `ignore` for when it is saved again.
    skipped = sorted(chosen - reader.fp8_layers) if stored_algo else []

    for name, module in list(model.named_modules()):
        if config and name in chosen and name not in skipped:
            model.set_submodule(name, reader.fp8_layer(name, config.quant_algo))
        else:
            module.load_state_dict(reader.float_tensors(name), strict=False, assign=True)
    if config:
        finish_quantizing(model, replace(config, ignore=(*config.ignore, *skipped)), cuda_graph=cuda_graph)
    return model.to(reader.device).eval()


def load_pipeline(
    folder: str | os.PathLike[str],
    quant_config: Mapping[str, Any] | QuantConfig | None = None,
    *,
    device: str | torch.device = "cpu",
    dtype: str | torch.dtype = torch.bfloat16,
    cuda_graph: bool = False,
    **components: Any,
) -> Any:
    """Return the ordinary diffusers pipeline in `folder`, with its transformers from `load_transformer`.

    Further arguments go to the pipeline's `from_pretrained`.
    """
    path = _existing_folder(folder)
    cls = pipeline_class(path)
    for name in transformer_folders(path):
        if name not in components:
            components[name] = load_transformer(
                path / name, quant_config, device=device, dtype=dtype, cuda_graph=cuda_graph
            )
    try:
        pipeline = cls.from_pretrained(
            str(path), dtype=parse_dtype(dtype), use_safetensors=True, **components
        )
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        # diffusers does not say which component it was reading.
        absent = [name for name in _components(path) if name not in components and not (path / name).is_dir()]
        hint = f" (there is no folder for {', '.join(absent)})" if absent else ""
        raise EngineError(f"{path}: {error}{hint}") from error
    return pipeline.to(resolve_device(device))


def transformer_folders(folder: str | os.PathLike[str]) -> dict[str, Fields]:
    """Return the config of each transformer of a pipeline, by the name of its folder. Wan 2.2 has two."""
    path = _existing_folder(folder)
    names = [name for name, class_name in _components(path).items() if class_name in FAMILIES]
    if not names:
        raise EngineError(f"{path / _PIPELINE_INDEX}: has none of these transformers: {', '.join(FAMILIES)}")
    return {name: Fields.read(path / name / "config.json") for name in names}


def pipeline_class(folder: str | os.PathLike[str]) -> Any:
    """Return the diffusers class of the pipeline in `folder`."""
    # DiffusionPipeline.from_pretrained finds the class too, but silently drops a component passed to it if
    # the class lists that component as optional, as Wan does its transformer.
    index = Fields.read(_existing_folder(folder) / _PIPELINE_INDEX)
    cls = getattr(diffusers, index.get("_class_name", str), None)
    if not isinstance(cls, type) or not issubclass(cls, diffusers.DiffusionPipeline):
        index.refuse("_class_name", f"names no pipeline of diffusers {diffusers.__version__}")
    return cls


def _components(path: Path) -> dict[str, str]:
    """Return the class name of each component that a pipeline has, by the name of its folder."""
    return {
        name: entry[-1]
        for name, entry in Fields.read(path / _PIPELINE_INDEX).values.items()
        if name.isidentifier() and isinstance(entry, list) and entry and isinstance(entry[-1], str)
    }


def _existing_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise EngineError(f"{folder}: no such folder; `hf download NAME --local-dir FOLDER` fetches a model")
    return path


def _resolve_config(
    path: Path, fields: Fields, quant_config: Mapping[str, Any] | QuantConfig | None
) -> QuantConfig | None:
    """Return the config to load with. Its `dynamic_weight_quant` is false if the stored weights are FP8."""
    asked = None if quant_config is None else QuantConfig.parse(quant_config)
    algo = saved_format.saved_algo(fields)
    if algo is None:
        return asked
    if asked and asked.quant_algo != algo:
        raise EngineError(f"{path}: is quantized as {algo}, so cannot become {asked.quant_algo}")
    return QuantConfig(algo, dynamic_weight_quant=False, ignore=asked.ignore if asked else ())


def _empty_model(path: Path, fields: Fields, shards: Shards) -> Any:
    try:
        cls = getattr(diffusers, family_named(fields.values.get("_class_name")).class_name)
        with init_empty_weights(include_buffers=False):
            model = cls.from_config({k: v for k, v in fields.values.items() if k != saved_format.KEY})
            if any(name.endswith(_FUSED) for name in shards.headers.keys() - model.state_dict().keys()):
                model.fuse_qkv_projections()
        return model
    except (TypeError, ValueError, RuntimeError, ArithmeticError) as error:
        raise EngineError(f"{path / 'config.json'}: {error}") from error


class _WeightReader:
    """Checks a transformer's stored tensors against the model, and copies them to the device by module."""

    def __init__(
        self, folder: Path, shards: Shards, model: Any, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device = device
        self._folder, self._shards, self._model, self._dtype = folder, shards, model, dtype
        # The model's tensors. `check` adds the scales of FP8 layers.
        self._specs = {name: TensorSpec(tuple(tensor.shape)) for name, tensor in model.state_dict().items()}
        self._names_by_module: dict[str, list[str]] = {}
        for name in self._specs:
            self._names_by_module.setdefault(name.rpartition(".")[0], []).append(name)
        # The linear layers whose stored weights are FP8.
        self.fp8_layers = {
            name
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear) and self._shards.headers.get(f"{name}.weight", ("",))[0] in FP8
        }

    def check(self, algo: QuantAlgo | None) -> None:
        """Raise unless the files hold exactly the model's tensors, quantized with `algo`."""
        if algo and not self.fp8_layers:
            raise EngineError(
                f"{self._folder}: holds no FP8 weights; to quantize it, `dynamic` must be true, "
                f"and config.json must have no {saved_format.KEY}"
            )
        if self.fp8_layers and not algo:
            raise EngineError(
                f"{self._folder}: {min(self.fp8_layers)}.weight is FP8 already, and config.json does not say "
                "how: give its quant_algo, with `dynamic` false"
            )
        specs = self._specs
        for name in self.fp8_layers:
            shape = specs[f"{name}.weight"].shape
            specs[f"{name}.weight"] = TensorSpec(shape, FP8)
            specs[f"{name}.weight_scale"] = TensorSpec(() if algo == QuantAlgo.FP8 else shape[:1])
            if algo == QuantAlgo.FP8 and f"{name}.input_scale" in self._shards.headers:
                specs[f"{name}.input_scale"] = TensorSpec(())
        obsolete = self._model._keys_to_ignore_on_load_unexpected or ()
        found = {
            name: header
            for name, header in self._shards.headers.items()
            if name in specs or not any(re.search(pattern, name) for pattern in obsolete)
        }
        check_tensors(found, specs, self._folder)

    def float_tensors(self, module: str) -> dict[str, Tensor]:
        """Return a module's own tensors, dequantizing an FP8 weight."""
        tensors = {name.split(".")[-1]: self._read(name) for name in self._names_by_module.get(module, ())}
        if module in self.fp8_layers:
            weight = tensors["weight"].float() * self._read(f"{module}.weight_scale").reshape(-1, 1)
            tensors["weight"] = weight.to(self._float_dtype(module))
        return tensors

    def fp8_layer(self, name: str, algo: QuantAlgo) -> RowwiseLinear:
        """Return a linear layer in FP8, quantizing it straight from the file unless it is stored so."""
        bias = self._read(f"{name}.bias") if f"{name}.bias" in self._specs else None
        if name not in self.fp8_layers:
            return quantized_layer(algo, self._read(f"{name}.weight", copy=False), bias)
        codes, scale = self._read(f"{name}.weight"), self._read(f"{name}.weight_scale")
        if algo != QuantAlgo.FP8:
            return RowwiseLinear(codes, scale, bias)
        input_scale = self._read(f"{name}.input_scale") if f"{name}.input_scale" in self._specs else None
        return PerTensorLinear(codes, scale, bias, input_scale)

    def _read(self, name: str, *, copy: bool = True) -> Tensor:
        """Return a tensor on the device. A copy lets the model outlive its files, and be saved over them."""
        tensor = self._shards.read(name).reshape(self._specs[name].shape)
        dtype = tensor.dtype if self._specs[name].types == FP8 else self._float_dtype(name)
        if name.endswith((".weight_scale", ".input_scale")):
            check_scale(self._folder, name, tensor)
            dtype = torch.float32
        return tensor.to(self.device, dtype, copy=copy)

    def _float_dtype(self, name: str) -> torch.dtype:
        in_float32 = set(self._model._keep_in_fp32_modules or ())
        return torch.float32 if in_float32.intersection(name.split(".")) else self._dtype
