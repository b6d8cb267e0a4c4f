"""Runs a denoising step as one CUDA graph, for `cuda_graph=True`.

FP8 makes a step's kernels shorter but more numerous. With a slow CPU, launching them one by one can take
longer than the whole bfloat16 step.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from engine.runtime.cuda_graphs import capture
from engine.visual.cuda_graph_guards import ModelGuard, can_capture

# A graph holds its activation memory between steps, and the VAE needs memory after the last step.
_MIN_FREE_MEMORY_FRACTION = 0.25

# A call's arguments, by position or name.
_Arguments = dict[int | str, Any]


class GraphedForward:
    """Replaces a transformer's `forward`, with the same results.

    The second of two consecutive calls with the same `_graph_key` is captured, and later calls with that key
    replay it. Only one graph is kept.
    """

    # No `__dict__`: hooks copy that of the `forward` that they wrap, which would keep the graph alive.
    __slots__ = ("__weakref__", "_failed_key", "_graph", "_last_key", "_lock", "_transformer")

    def __init__(self, transformer: nn.Module) -> None:
        # Weak, so that dropping the transformer frees its weights without a garbage collection.
        self._transformer = weakref.ref(transformer)
        self._lock = threading.Lock()
        self._graph: _CapturedGraph | None = None
        self._last_key: Hashable = None
        self._failed_key: Hashable = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        transformer = self._get_transformer()
        if torch.compiler.is_compiling():
            return type(transformer).forward(transformer, *args, **kwargs)

        arguments: _Arguments = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        # If something such as offload wraps `forward`, memory is short or weights move, so use no graph.
        key = _graph_key(arguments) if vars(transformer).get("forward") is self else None
        with self._lock:
            graph = self._graph
            if graph is not None and not graph.guard.is_valid():
                graph = self._graph = None
            repeated, self._last_key = key == self._last_key, key
            if graph is not None and graph.key == key:
                return graph.replay(arguments)
        del graph
        output = _call(transformer, arguments)
        worth_capturing = repeated and key not in (None, self._failed_key)
        # Capturing forbids some CUDA calls in every other thread, and a threaded server may be making them.
        on_main_thread = threading.current_thread() is threading.main_thread()
        if worth_capturing and on_main_thread and can_capture(transformer):
            self._capture(transformer, key, arguments)
        return output

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The original method, which `inspect.signature` reads."""
        transformer = self._get_transformer()
        return partial(type(transformer).forward, transformer)

    @property
    def __code__(self) -> object:
        """`torch.export` reads this."""
        return type(self._get_transformer()).forward.__code__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._get_transformer(),)

    def _get_transformer(self) -> nn.Module:
        transformer = self._transformer()
        if transformer is None:
            raise ReferenceError("this `forward` has outlived its transformer")
        return transformer

    def _capture(self, transformer: nn.Module, key: Hashable, arguments: _Arguments) -> None:
        device = next(transformer.parameters()).device
        self._graph = None
        if _has_free_memory(device):
            try:
                graph = _CapturedGraph(transformer, key, arguments, partial(_drop_graph, weakref.ref(self)))
            except RuntimeError as error:
                warnings.warn(f"the step runs without a CUDA graph: {error}", stacklevel=2)
            else:
                self._graph = graph if _has_free_memory(device) else None
        self._failed_key = key if self._graph is None else None


class _CapturedGraph:
    def __init__(
        self, transformer: nn.Module, key: Hashable, arguments: _Arguments, on_move: Callable[[object], None]
    ) -> None:
        self.key, self.guard = key, ModelGuard(transformer)
        self._inputs = {name: value.clone() for name, value in arguments.items() if isinstance(value, Tensor)}
        weight = next(transformer.parameters())
        self._launch, self._output = capture(
            partial(_call, transformer, arguments | self._inputs), weight.device
        )
        # Free the graph as soon as the weights leave the GPU, since there may be no further call.
        self._storage = weakref.ref(weight.untyped_storage(), on_move)

    def replay(self, arguments: _Arguments) -> Any:
        for name, buffer in self._inputs.items():
            buffer.copy_(arguments[name])
        self._launch()
        # Copy: the next replay overwrites the output, and classifier-free guidance needs two of them.
        sample = self._output[0].clone()
        return (sample,) if isinstance(self._output, tuple) else type(self._output)(sample)


def _drop_graph(forward: weakref.ref[GraphedForward], _storage: object) -> None:
    if (alive := forward()) is not None:
        alive._graph = None


def _call(transformer: nn.Module, arguments: _Arguments) -> Any:
    args = [value for name, value in arguments.items() if isinstance(name, int)]
    kwargs = {name: value for name, value in arguments.items() if isinstance(name, str)}
    return type(transformer).forward(transformer, *args, **kwargs)


def _graph_key(arguments: _Arguments) -> Hashable:
    """Return what two calls must share to launch the same kernels, or None if this call can use no graph."""
    tensors = [value for value in arguments.values() if isinstance(value, Tensor)]
    if not tensors or (stream := _stream_of(tensors)) is None or (modes := _kernel_modes(tensors)) is None:
        return None
    described: list[object] = []
    for name, value in arguments.items():
        if isinstance(value, Tensor):
            described.append((name, value.shape, value.dtype))
        # Pipelines pass an empty dictionary for no attention options.
        elif value is None or isinstance(value, bool) or (isinstance(value, dict) and not value):
            described.append((name, value if isinstance(value, bool) else None))
        else:
            return None
    return stream, modes, *described


def _stream_of(tensors: list[Tensor]) -> Hashable:
    """Return the CUDA stream for these inputs, or None if they are not on one GPU or it is capturing."""
    device = tensors[0].device
    if device.type != "cuda" or any(tensor.device != device for tensor in tensors):
        return None
    if torch.cuda.is_current_stream_capturing():
        return None
    return device, torch.cuda.current_stream(device).cuda_stream


def _kernel_modes(tensors: list[Tensor]) -> Hashable:
    """Return the global settings that select kernels, or None if a mode must observe each operation."""
    from diffusers.models.attention_dispatch import _AttentionBackendRegistry

    if (
        torch.is_grad_enabled()
        or torch.is_autocast_enabled(tensors[0].device.type)
        or torch.overrides.has_torch_function(tensors)
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
        or _AttentionBackendRegistry.get_active_backend()[0] != "native"
    ):
        return None
    cuda: Any = torch.backends.cuda
    backends = cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()
    return torch.is_inference_mode_enabled(), torch.nn.functional.scaled_dot_product_attention, backends


def _has_free_memory(device: torch.device) -> bool:
    # Count the memory that torch only caches as free.
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    return free >= _MIN_FREE_MEMORY_FRACTION * total
