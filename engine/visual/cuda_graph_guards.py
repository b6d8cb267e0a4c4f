"""Checks that a CUDA graph gives the same results as a transformer's Python code would."""

from collections.abc import Iterator, Mapping
from itertools import chain
from operator import is_, methodcaller
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

# During a step, code from these packages only launches kernels. Other code may count steps, skip blocks or
# save activations, and a replay would do none of that.
_KNOWN_CODE = ("diffusers.", "torch.nn.modules.", "engine.")


def can_capture(transformer: nn.Module) -> bool:
    """Whether a step runs only known code: no inner hook, adapter, compiled block or other attention backend.

    Hooks on the transformer itself run outside its `forward`, so they are allowed.
    """
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return False
    return _is_known_code(type(transformer).forward) and all(map(_is_standard, _submodules(transformer)))


class ModelGuard:
    """Detects changes to a transformer's modules, attributes and weight addresses since a capture.

    Weight values are not checked, since a replay reads them. The guard holds no reference to the transformer
    itself, so there is no cycle to delay freeing it.
    """

    def __init__(self, transformer: nn.Module) -> None:
        modules = list(_submodules(transformer))
        processors = [vars(module)["processor"] for module in modules if "processor" in vars(module)]
        self._dicts: list[Mapping[Any, object]] = [
            torch_module._global_forward_hooks,
            torch_module._global_forward_pre_hooks,
            transformer._modules,
            *map(vars, {type(each) for each in (transformer, *modules, *processors)}),
            *map(vars, modules + processors),
        ]
        for each in modules:
            self._dicts += (each._modules, each._parameters, each._forward_hooks, each._forward_pre_hooks)
        self._tensors = [*transformer.parameters(), *transformer.buffers()]
        self._values, self._addresses = self._read()

    def is_valid(self) -> bool:
        """Whether nothing has been added, removed, replaced or moved since."""
        values, addresses = self._read()
        same_size = len(values) == len(self._values)
        return same_size and addresses == self._addresses and all(map(is_, values, self._values))

    def _read(self) -> tuple[list[object], list[int]]:
        # This reads tens of thousands of values before every step, so its loops are all in C.
        values = chain.from_iterable(map(methodcaller("values"), self._dicts))
        return list(values), list(map(Tensor.data_ptr, self._tensors))


def _submodules(transformer: nn.Module) -> Iterator[nn.Module]:
    return (module for module in transformer.modules() if module is not transformer)


def _is_standard(module: nn.Module) -> bool:
    if module._forward_hooks or module._forward_pre_hooks or module._compiled_call_impl is not None:
        return False
    # Offload and step caches replace `forward` with a partial. A tensor subclass runs its own Python code.
    if not _is_known_code(getattr(module.forward, "__func__", None)):
        return False
    if any(type(parameter) is not nn.Parameter for parameter in module.parameters(recurse=False)):
        return False
    processor = getattr(module, "processor", None)
    return processor is None or (
        _is_known_code(type(processor).__call__)
        and getattr(processor, "_attention_backend", None) in (None, "native")
        and getattr(processor, "_parallel_config", None) is None
    )


def _is_known_code(function: object) -> bool:
    # Use `__globals__`, because `functools.wraps` copies `__module__`.
    return bool(getattr(function, "__globals__", {}).get("__name__", "").startswith(_KNOWN_CODE))
