"""Chooses which of a transformer's linear layers to quantize, and replaces them with FP8 layers."""

from collections.abc import Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from torch import Tensor, nn

from engine.checkpoints.quant_config import covers
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo
from engine.quant.rowwise import quantize_fp8_rowwise
from engine.visual import saved_format
from engine.visual.config import QuantConfig
from engine.visual.cuda_graph import GraphedForward
from engine.visual.families import family_of
from engine.visual.per_tensor_linear import PerTensorLinear, quantize_fp8_per_tensor
from engine.visual.rowwise_linear import RowwiseLinear, share_input

Transformer = TypeVar("Transformer", bound=nn.Module)


def quantize(
    transformer: Transformer, quant_config: Mapping[str, Any] | QuantConfig, *, cuda_graph: bool = False
) -> Transformer:
    """Quantize a diffusers transformer in place, on its current device, and return it.

    An EngineError leaves it unchanged. Each old weight is released as its layer is replaced.

    With `cuda_graph`, FLUX.1's `forward` is replaced by one that replays a CUDA graph. No other thread may
    use the GPU while that graph is captured. The other families ignore the option.
    """
    config = QuantConfig.parse(quant_config)
    if not config.dynamic_weight_quant:
        raise EngineError(
            "with `dynamic` false the weights must come quantized from a checkpoint: "
            "read it with load_transformer, or set `dynamic` (under config_groups, `weights.dynamic`) to true"
        )
    _check_quantizable(transformer)
    for name in layers_to_quantize(transformer, config):
        linear: Any = transformer.get_submodule(name)
        transformer.set_submodule(name, quantized_layer(config.quant_algo, linear.weight, linear.bias))
    finish_quantizing(transformer, config, cuda_graph=cuda_graph)
    return transformer


def layers_to_quantize(transformer: nn.Module, config: QuantConfig) -> list[str]:
    """Return the names of the linear layers that neither the family nor `config.ignore` leaves out."""
    family = family_of(transformer)
    modules = {name: module for name, module in transformer.named_modules() if name}
    for pattern in config.ignore:
        if not any(fnmatchcase(name, pattern) for name in modules):
            close = get_close_matches(pattern, modules, n=1)
            hint = f"; the nearest name is {close[0]!r}" if close else ""
            raise EngineError(
                f"the ignore pattern {pattern!r} matches no module of {family.class_name}{hint}"
            )
    chosen = [
        name
        for name, module in modules.items()
        if isinstance(module, nn.Linear)
        and name.partition(".")[0] in family.blocks
        and not any(covers(pattern, name) for pattern in family.excluded + config.ignore)
    ]
    if not chosen:
        raise EngineError(f"ignore={list(config.ignore)} leaves no layer of {family.class_name} to quantize")
    return chosen


def quantized_layer(algo: QuantAlgo, weight: Tensor, bias: Tensor | None) -> RowwiseLinear:
    """Return the FP8 counterpart of a linear layer."""
    if algo == QuantAlgo.FP8:
        return PerTensorLinear(*quantize_fp8_per_tensor(weight), bias)
    return RowwiseLinear(*quantize_fp8_rowwise(weight), bias)


def finish_quantizing(transformer: Any, config: QuantConfig, *, cuda_graph: bool) -> None:
    """Link layers that share an input, set up the CUDA graph, and record `config` for `save_pretrained`."""
    family = family_of(transformer)
    for blocks in family.blocks:
        _sum_alike(transformer.get_submodule(blocks))
        for block in transformer.get_submodule(blocks):
            modules = dict(block.named_modules())
            for names in family.shared_inputs:
                layers = [modules[name] for name in names if _can_share(modules, name)]
                if len(layers) > 1:
                    share_input(layers)
    if cuda_graph and family.supports_cuda_graph and "forward" not in vars(transformer):
        transformer.forward = GraphedForward(transformer)
    transformer.register_to_config(**{saved_format.KEY: saved_format.to_json(config)})


def _sum_alike(blocks: nn.Module) -> None:
    """If a layer needs the exact sum, use it for that layer in every block.

    `torch.compile` compiles blocks that differ separately, and fails after eight variants.
    """
    layers = [
        (name, layer)
        for block in blocks.children()
        for name, layer in block.named_modules()
        if isinstance(layer, RowwiseLinear)
    ]
    exact = {name for name, layer in layers if layer.exact_sum}
    for name, layer in layers:
        layer.exact_sum = name in exact


def _can_share(modules: Mapping[str, nn.Module], name: str) -> bool:
    layer = modules.get(name)
    # Fused attention never calls its q, k and v, and a calibrated layer has an input scale of its own.
    fused = getattr(modules.get(name.rpartition(".")[0]), "fused_projections", False)
    return isinstance(layer, RowwiseLinear) and not fused and getattr(layer, "input_scale", None) is None


def _check_quantizable(transformer: nn.Module) -> None:
    family_of(transformer)
    for name, module in transformer.named_modules():
        hooks = getattr(getattr(module, "_diffusers_hook", None), "hooks", ())
        if hasattr(module, "_hf_hook") or "group_offloading" in hooks:
            raise EngineError("the transformer has offload hooks: quantize it first, then enable offload")
        if hasattr(module, "lora_A"):
            raise EngineError(f"{name} has a LoRA: call fuse_lora() and unload_lora_weights() first")
        if isinstance(module, nn.Linear | RowwiseLinear):
            plain_floats = module.weight.is_floating_point() and module.weight.element_size() >= 2
            if type(module.weight) is not nn.Parameter or not plain_floats:
                raise EngineError(f"{name} is already quantized")
