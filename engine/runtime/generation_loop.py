"""Shares one scheduler among threads. It has no thread of its own: whoever waits for a token runs the steps.

So under tensor parallelism, processes that make the same calls also run the same steps.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from engine.errors import EngineError
from engine.models.decoder import Decoder
from engine.runtime.limits import Limits
from engine.runtime.model_runner import ModelRunner
from engine.runtime.prompt_logits import prompt_logits
from engine.runtime.request import Request
from engine.runtime.scheduler import Scheduler, Stats
from engine.runtime.tensor_parallel import TensorParallel


class GenerationLoop:
    def __init__(self, decoder: Decoder, parallel: TensorParallel, limits: Limits) -> None:
        self.decoder, self._device = decoder, decoder.embedding.device
        # No CUDA graphs under tensor parallelism: not every backend's collectives can be captured.
        use_graphs = self._device.type == "cuda" and parallel.size == 1
        with self._torch_modes():
            self._runner = ModelRunner(decoder, parallel, limits, use_graphs=use_graphs)
        self.max_positions = self._runner.max_positions
        self._scheduler = Scheduler(self._runner)
        # Calls that the next step applies. They take no lock, so a finalizer may abort at any moment.
        self._calls: deque[tuple[Callable[[Request], None], Sequence[Request]]] = deque()
        self._turn = threading.Condition()
        self._is_busy = False

    @property
    def has_work(self) -> bool:
        return bool(self._calls) or self._scheduler.has_work

    @property
    def stats(self) -> Stats:
        return self._scheduler.stats

    def add(self, *requests: Request) -> None:
        """Queue requests whose tokens are in the vocabulary, and whose `max_length` fits `max_positions`."""
        self._calls.append((self._scheduler.add, requests))

    def abort(self, *requests: Request) -> None:
        """End the requests at the next step. Those that have ended stay as they are."""
        if unfinished := [request for request in requests if request.finish_reason is None]:
            self._calls.append((self._scheduler.abort, unfinished))

    def step(self, unless: Callable[[], bool] = lambda: False) -> list[Request]:
        """Run one step, unless another thread's step makes it needless. Return the requests that changed.

        A failed step ends every request with an error. Only an interrupt is raised here too.
        """
        with self._take_turn(unless) as is_needed:
            if not is_needed:
                return []
            try:
                while self._calls:
                    call, requests = self._calls.popleft()
                    for request in requests:
                        call(request)
                with self._torch_modes():
                    return self._scheduler.step()
            except BaseException as cause:
                error = cause if isinstance(cause, EngineError) else EngineError(f"a step failed: {cause!r}")
                error.__cause__ = None if error is cause else cause
                failed = self._scheduler.fail_all(error)
                if not isinstance(cause, Exception):
                    raise
                return failed

    def run_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self.step(unless=is_done)

    def warm_up(self) -> None:
        """Take the cache's memory and compile the kernels now, instead of when requests need them."""
        with self._take_turn(), self._torch_modes():
            self._scheduler.warm_up()

    def logits(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """Return the float32 logits after every token of `prompts`, packed as `[tokens, vocabulary]`."""
        with self._take_turn(), self._torch_modes():
            return prompt_logits(self.decoder, prompts, self._runner.limits.step_tokens)

    @contextlib.contextmanager
    def _take_turn(self, unless: Callable[[], bool] = lambda: False) -> Iterator[bool]:
        """Wait until the device is free, and hold it. Yield False instead once `unless` is true."""
        with self._turn:
            self._turn.wait_for(lambda: not self._is_busy or unless())
            is_mine = not self._is_busy and not unless()
            self._is_busy |= is_mine
        try:
            yield is_mine
        finally:
            if is_mine:
                with self._turn:
                    self._is_busy = False
                    self._turn.notify_all()

    @contextlib.contextmanager
    def _torch_modes(self) -> Iterator[None]:
        """Set the device and torch's modes, whatever the caller's are."""
        device = torch.cuda.device(self._device) if self._device.type == "cuda" else contextlib.nullcontext()
        no_autocast = torch.autocast(self._device.type, enabled=False)
        try:
            with device, torch.inference_mode(False), torch.no_grad(), no_autocast:
                yield
        except torch.OutOfMemoryError as error:
            raise EngineError(f"out of GPU memory; lower kv_cache_gb, or free the GPU. {error}") from None
