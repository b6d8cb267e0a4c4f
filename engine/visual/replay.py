"""Replaying a denoising step as one CUDA graph.

FP8 shortens a step's kernels and adds to their number. Behind a slow CPU, launching them one by one would
take longer than the bfloat16 step.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from engine.runtime.graphs import record
from engine.visual.snapshot import Snapshot, is_plain

# A graph keeps its activations' memory between steps, and the VAE needs room after the last one.
_MIN_FREE_SHARE = 0.25

# A call's arguments, by position or name.
_Arguments = dict[int | str, Any]


class ReplayedForward:
    """Stands in for a transformer's `forward`, and gives the same results.

    The second of two like calls in a row is recorded, and like calls then replay it. One recording is kept.
    """

    # Hooks copy the `__dict__` of the `forward` that they wrap, and would keep a recording alive.
    __slots__ = ("__weakref__", "_last", "_lock", "_recording", "_refused", "_transformer")

    def __init__(self, transformer: nn.Module) -> None:
        # Weak, so that dropping the transformer frees its weights without a garbage collection.
        self._transformer = weakref.ref(transformer)
        self._lock = threading.Lock()
        self._recording: _Recording | None = None
        self._last: Hashable = None
        self._refused: Hashable = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        transformer = self._owner()
        if torch.compiler.is_compiling():
            return type(transformer).forward(transformer, *args, **kwargs)

        arguments: _Arguments = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        # Something that wraps the step, such as offload, means that memory is short or that weights move.
        kind = _kind_of(arguments) if vars(transformer).get("forward") is self else None
        with self._lock:
            recording = self._recording
            if recording is not None and not recording.snapshot.holds():
                recording = self._recording = None
            repeated, self._last = kind == self._last, kind
            if recording is not None and recording.kind == kind:
                return recording.replay(arguments)
        del recording
        output = _call(transformer, arguments)
        # Recording forbids some calls to every other thread, and a threaded server could be making them.
        if repeated and kind not in (None, self._refused) and _on_main_thread() and is_plain(transformer):
            self._record(transformer, kind, arguments)
        return output

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The method itself, which is where `inspect.signature` looks."""
        transformer = self._owner()
        return partial(type(transformer).forward, transformer)

    @property
    def __code__(self) -> object:
        """`torch.export` reads this."""
        return type(self._owner()).forward.__code__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._owner(),)

    def _owner(self) -> nn.Module:
        transformer = self._transformer()
        if transformer is None:
            raise ReferenceError("this `forward` has outlived its transformer")
        return transformer

    def _record(self, transformer: nn.Module, kind: Hashable, arguments: _Arguments) -> None:
        device = next(transformer.parameters()).device
        self._recording = None
        if _has_room(device):
            try:
                recording = _Recording(transformer, kind, arguments, partial(_forget, weakref.ref(self)))
            except RuntimeError as error:
                warnings.warn(f"the step runs without a CUDA graph: {error}", stacklevel=2)
            else:
                self._recording = recording if _has_room(device) else None
        self._refused = kind if self._recording is None else None


class _Recording:
    def __init__(
        self, transformer: nn.Module, kind: Hashable, arguments: _Arguments, forget: Callable[[object], None]
    ) -> None:
        self.kind, self.snapshot = kind, Snapshot(transformer)
        self._inputs = {name: value.clone() for name, value in arguments.items() if isinstance(value, Tensor)}
        weight = next(transformer.parameters())
        self._launch, self._output = record(
            partial(_call, transformer, arguments | self._inputs), weight.device
        )
        # Moving the model off the GPU must free the graph's memory too, though no further call may come.
        self._storage = weakref.ref(weight.untyped_storage(), forget)

    def replay(self, arguments: _Arguments) -> Any:
        for name, recorded in self._inputs.items():
            recorded.copy_(arguments[name])
        self._launch()
        # The next replay writes over the output, and guidance compares two of them.
        sample = self._output[0].clone()
        return (sample,) if isinstance(self._output, tuple) else type(self._output)(sample)


def _forget(forward: weakref.ref[ReplayedForward], _storage: object) -> None:
    if (alive := forward()) is not None:
        alive._recording = None


def _call(transformer: nn.Module, arguments: _Arguments) -> Any:
    args = [value for name, value in arguments.items() if isinstance(name, int)]
    kwargs = {name: value for name, value in arguments.items() if isinstance(name, str)}
    return type(transformer).forward(transformer, *args, **kwargs)


def _kind_of(arguments: _Arguments) -> Hashable:
    """Return what two calls must share to launch the same kernels, or None if this one is not replayed."""
    tensors = [value for value in arguments.values() if isinstance(value, Tensor)]
    if not tensors or (stream := _stream_of(tensors)) is None or (settings := _settings(tensors)) is None:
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
    return stream, settings, *described


def _stream_of(tensors: list[Tensor]) -> Hashable:
    """Return the stream that would run a step on these inputs, unless it is no GPU's or is being recorded."""
    device = tensors[0].device
    if device.type != "cuda" or any(tensor.device != device for tensor in tensors):
        return None
    if torch.cuda.is_current_stream_capturing():
        return None
    return device, torch.cuda.current_stream(device).cuda_stream


def _settings(tensors: list[Tensor]) -> Hashable:
    """Return the process's settings that choose kernels, or None if something must see each operation."""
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


def _has_room(device: torch.device) -> bool:
    # What torch merely caches is as good as free.
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    return free >= _MIN_FREE_SHARE * total


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
