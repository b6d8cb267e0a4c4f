"""Whether a CUDA graph can stand for a transformer's Python, and whether it still does."""

from collections.abc import Iterator, Mapping
from itertools import chain
from operator import is_, methodcaller
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

# Code from these packages does nothing in a step but launch kernels. Anyone else's may count steps, skip
# blocks or keep activations, none of which a replay would do.
_KNOWN_CODE = ("diffusers.", "torch.nn.modules.", "engine.")


def is_plain(transformer: nn.Module) -> bool:
    """Whether a step runs known code only: no hook, adapter, compiled block or other attention inside it.

    Hooks on the transformer itself run around its step, so they do no harm.
    """
    hooked = torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks
    return not hooked and _is_known(type(transformer).forward) and all(map(_is_plain, _parts(transformer)))


class Snapshot:
    """What a transformer is made of, and where its weights lie. A replay sees their values by itself.

    It holds the parts but not the transformer, which can therefore hold it and still be freed at once.
    """

    def __init__(self, transformer: nn.Module) -> None:
        parts = list(_parts(transformer))
        processors = [vars(part)["processor"] for part in parts if "processor" in vars(part)]
        self._tables: list[Mapping[Any, object]] = [
            torch_module._global_forward_hooks,
            torch_module._global_forward_pre_hooks,
            transformer._modules,
            *map(vars, {type(each) for each in (transformer, *parts, *processors)}),
            *map(vars, parts + processors),
        ]
        for part in parts:
            self._tables += (part._modules, part._parameters, part._forward_hooks, part._forward_pre_hooks)
        self._tensors = [*transformer.parameters(), *transformer.buffers()]
        self._values, self._addresses = self._read()

    def holds(self) -> bool:
        """Whether nothing has been added, removed, replaced or moved since."""
        values, addresses = self._read()
        same_size = len(values) == len(self._values)
        return same_size and addresses == self._addresses and all(map(is_, values, self._values))

    def _read(self) -> tuple[list[object], list[int]]:
        # This runs before every step, over tens of thousands of values, so no loop of it is in Python.
        values = chain.from_iterable(map(methodcaller("values"), self._tables))
        return list(values), list(map(Tensor.data_ptr, self._tensors))


def _parts(transformer: nn.Module) -> Iterator[nn.Module]:
    return (module for module in transformer.modules() if module is not transformer)


def _is_plain(part: nn.Module) -> bool:
    if part._forward_hooks or part._forward_pre_hooks or part._compiled_call_impl is not None:
        return False
    # Offload and step caches put a partial in the method's place. A tensor subclass runs Python of its own.
    if not _is_known(getattr(part.forward, "__func__", None)):
        return False
    if any(type(parameter) is not nn.Parameter for parameter in part.parameters(recurse=False)):
        return False
    processor = getattr(part, "processor", None)
    return processor is None or (
        _is_known(type(processor).__call__)
        and getattr(processor, "_attention_backend", None) in (None, "native")
        and getattr(processor, "_parallel_config", None) is None
    )


def _is_known(function: object) -> bool:
    # Not `__module__`, which a wrapper copies.
    return bool(getattr(function, "__globals__", {}).get("__name__", "").startswith(_KNOWN_CODE))
