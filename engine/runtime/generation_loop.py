"""The loop that turns prompts into tokens."""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator, Sequence

import torch
from torch import Tensor

from engine.errors import EngineError
from engine.models.decoder import Decoder
from engine.runtime.model_runner import ModelRunner, round_up
from engine.runtime.sampler import Sampler
from engine.runtime.sampling_params import SamplingParams
from engine.runtime.tensor_parallel import TensorParallel


def capacity_for(tokens: int) -> int:
    """Round a KV cache's length up, so that requests of similar size reuse one cache and its CUDA graphs."""
    return round_up(tokens, 256)


class GenerationLoop:
    """Runs requests on one decoder. Each has its own `ModelRunner`, so streams can be interleaved."""

    def __init__(self, decoder: Decoder, parallel: TensorParallel) -> None:
        self.decoder, self._parallel, self._device = decoder, parallel, decoder.embedding.device
        self._idle_runner: ModelRunner | None = None
        self._lock = threading.Lock()

    def logits(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """Return the float32 logits after every token of `prompts`, packed as `[tokens, vocabulary]`."""
        with self._use_device():
            runner = ModelRunner(self.decoder, len(prompts), max(map(len, prompts)), use_graph=False)
            return torch.cat([self.decoder.head(hidden) for _, hidden in runner.prefill(prompts)]).float()

    def tokens(
        self, prompts: Sequence[Sequence[int]], params: SamplingParams
    ) -> Generator[list[int], None, None]:
        """Yield the next token of every sequence, `max_new_tokens` times or until closed."""
        count, sampler = params.max_new_tokens, Sampler(params, self._device)
        with self._use_device():
            runner = self._runner_for(len(prompts), max(map(len, prompts)) + count)
            tokens = self._parallel.broadcast(sampler(runner.start(prompts)))
        try:
            for index in range(count):
                with self._use_device():
                    fetch = _start_fetch(tokens)
                    # Queue the next step before waiting for this one's tokens, so the GPU never idles.
                    if index + 1 < count:
                        tokens = self._parallel.broadcast(sampler(runner.decode(tokens)))
                yield fetch()
        finally:
            self._idle_runner = runner

    def _runner_for(self, sequences: int, length: int) -> ModelRunner:
        shape = (sequences, capacity_for(length))
        runner, self._idle_runner = self._idle_runner, None
        if runner is not None and runner.shape == shape:
            runner.cache.clear()
            return runner
        del runner  # Free its cache before allocating the new one.
        # No CUDA graphs under tensor parallelism: not every backend's collectives can be captured.
        use_graph = self._device.type == "cuda" and self._parallel.size == 1
        return ModelRunner(self.decoder, *shape, use_graph=use_graph)

    @contextlib.contextmanager
    def _use_device(self) -> Iterator[None]:
        """Lock the device and set torch's modes. Do not yield inside: the caller would inherit the modes."""
        device = torch.cuda.device(self._device) if self._device.type == "cuda" else contextlib.nullcontext()
        no_autocast = torch.autocast(self._device.type, enabled=False)
        try:
            with self._lock, device, torch.inference_mode(False), torch.no_grad(), no_autocast:
                yield
        except torch.OutOfMemoryError as error:
            raise EngineError(f"out of GPU memory; use fewer prompts or tokens at a time. {error}") from None


def _start_fetch(tokens: Tensor) -> Callable[[], list[int]]:
    """Start copying `tokens` to the host, and return a function that waits for that copy alone."""
    if not tokens.is_cuda:
        return tokens.tolist
    copy = tokens.to("cpu", non_blocking=True)
    done = torch.cuda.current_stream().record_event()

    def fetch() -> list[int]:
        done.synchronize()
        return copy.tolist()

    return fetch
