"""The loop that turns prompts into tokens."""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator, Sequence

import torch
from torch import Tensor

from engine.errors import EngineError
from engine.models.decoder import Decoder
from engine.runtime.parallel import Ranks
from engine.runtime.request import Request
from engine.runtime.sampler import Sampler
from engine.runtime.session import Session, round_up


def capacity_for(tokens: int) -> int:
    """Return a cache's room for one sequence. Requests of about one size share a cache and its graph."""
    return round_up(tokens, 256)


class Runner:
    """Runs requests on one decoder. Each has a session to itself, so streams may be read in any order."""

    def __init__(self, decoder: Decoder, ranks: Ranks) -> None:
        self.decoder, self._ranks, self._device = decoder, ranks, decoder.embedding.device
        self._idle: Session | None = None
        self._lock = threading.Lock()

    def logits(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """Return the float32 logits after every token of `prompts`, packed as `[tokens, vocabulary]`."""
        with self._turn():
            session = Session(self.decoder, len(prompts), max(map(len, prompts)), use_graph=False)
            return torch.cat([self.decoder.head(hidden) for _, hidden in session.prefill(prompts)]).float()

    def tokens(self, prompts: Sequence[Sequence[int]], request: Request) -> Generator[list[int], None, None]:
        """Yield the next token of every sequence, `max_new_tokens` times or until closed."""
        count, sampler = request.max_new_tokens, Sampler(request, self._device)
        with self._turn():
            session = self._session(len(prompts), max(map(len, prompts)) + count)
            tokens = self._ranks.agree(sampler(session.start(prompts)))
        try:
            for index in range(count):
                with self._turn():
                    fetch = _start_fetch(tokens)
                    # A GPU begins the next step before the host looks at this one, so it never waits.
                    if index + 1 < count:
                        tokens = self._ranks.agree(sampler(session.decode(tokens)))
                yield fetch()
        finally:
            self._idle = session

    def _session(self, sequences: int, length: int) -> Session:
        shape = (sequences, capacity_for(length))
        session, self._idle = self._idle, None
        if session is not None and session.shape == shape:
            session.cache.clear()
            return session
        del session  # Its memory is free before the new cache is made.
        # Collectives are left out of graphs: not every backend's can be captured.
        return Session(self.decoder, *shape, use_graph=self._device.type == "cuda" and self._ranks.size == 1)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """One thread's use of the device. It spans no `yield`, so the caller's modes stay as they are."""
        device = torch.cuda.device(self._device) if self._device.type == "cuda" else contextlib.nullcontext()
        no_autocast = torch.autocast(self._device.type, enabled=False)
        try:
            with self._lock, device, torch.inference_mode(False), torch.no_grad(), no_autocast:
                yield
        except torch.OutOfMemoryError as error:
            raise EngineError(f"out of GPU memory; use fewer prompts or tokens at a time. {error}") from None


def _start_fetch(tokens: Tensor) -> Callable[[], list[int]]:
    """Begin copying `tokens` to the host, and return the call that waits for just that copy."""
    if not tokens.is_cuda:
        return tokens.tolist
    copy = tokens.to("cpu", non_blocking=True)
    done = torch.cuda.current_stream().record_event()

    def fetch() -> list[int]:
        done.synchronize()
        return copy.tolist()

    return fetch
