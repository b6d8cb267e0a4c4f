"""Continuous batching: decides which tokens of which requests each step runs.

Requests are served in order of arrival. When the cache is full, the newest running one is preempted: it gives
up its pages, and later computes its tokens again. The host works one step ahead of the device, so a request
that ends on a stop token runs one step too many, whose token is dropped.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from engine.errors import EngineError, TooLongError
from engine.kernels.forward_batch import MAX_PREFILLS, Span
from engine.runtime.block_manager import BlockManager
from engine.runtime.model_runner import ModelRunner
from engine.runtime.request import FinishReason, Request
from engine.runtime.sampler import Samples


@dataclass
class Stats:
    """The scheduler's state after its last step, and totals since it was made."""

    running: int = 0
    waiting: int = 0
    pages: int = 0
    used_pages: int = 0
    preemptions: int = 0
    # Prompt tokens that were found in the prefix cache.
    cached_tokens: int = 0


class Scheduler:
    """For one thread at a time. `GenerationLoop` shares it among many."""

    def __init__(self, runner: ModelRunner) -> None:
        self._runner, self._limits, self.stats = runner, runner.limits, Stats()
        self._waiting: deque[Request] = deque()
        self._running: list[Request] = []
        self._in_flight: Samples | None = None
        self._blocks = self._new_block_manager()

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._running or self._in_flight)

    def add(self, request: Request) -> None:
        if not self.has_work:
            # Memory may have been freed since the cache last tried to grow.
            self._runner.cache.may_grow = True
        self._waiting.append(request)

    def abort(self, request: Request) -> None:
        """End a request and free its pages, unless it has ended."""
        if request.finish_reason is None:
            self._finish(request, "abort")

    def step(self) -> list[Request]:
        """Launch a step, and collect the one before. Return the requests that got a token or ended."""
        ended: list[Request] = []
        work = self._schedule(ended)
        previous, self._in_flight = self._in_flight, self._launch(work) if work else None
        changed = ended + (self._collect(previous) if previous else [])
        self._update_stats()
        return changed

    def warm_up(self) -> None:
        self._runner.warm_up()
        self._blocks.add_pages(self._runner.cache.pages)
        self._update_stats()

    def fail_all(self, error: EngineError) -> list[Request]:
        """End every request with `error`, and forget the cache, which a failed step may have half written."""
        failed = [*self._running, *self._waiting]
        for request in failed:
            self._runner.sampler.forget(request)
            request.error, request.finish_reason = error, "error"
        self._running, self._waiting, self._in_flight = [], deque(), None
        self._blocks = self._new_block_manager()
        self._update_stats()
        return failed

    def _schedule(self, ended: list[Request]) -> dict[Request, int]:
        """Return how many tokens of each request the next step runs, with their pages held."""
        work: dict[Request, int] = {}
        budget = self._limits.step_tokens
        for request in self._candidates():
            # A request whose last token is on its way has nothing left to run.
            if request.length < request.max_length and (count := self._reserve(request, budget, ended)):
                work[request], budget = count, budget - count
            if not budget:
                break
        return work

    def _candidates(self) -> Iterator[Request]:
        """Yield the running requests, oldest first, and then admit waiting ones while there is room."""
        preemptions = self.stats.preemptions
        yield from self._running
        # One running request may be in the middle of its prompt, and takes one of the step's prefills.
        for _ in range(MAX_PREFILLS - 1):
            if self.stats.preemptions > preemptions or not self._admit_next():
                return
            yield self._running[-1]

    def _admit_next(self) -> bool:
        if not (self._waiting and self._blocks.has_free_row):
            return False
        request = self._waiting[0]
        # Leave each running request a page to grow into, or this one would soon be preempted.
        wanted = self._blocks.pages_for(request.length, self._limits.step_tokens) + len(self._running)
        if not self._grow_until_free(wanted) and self._running:
            return False
        self._running.append(self._waiting.popleft())
        request.computed = self._blocks.admit(request)
        if request.length == request.prompt_length and not request.cached_tokens:
            request.cached_tokens = request.computed
            self.stats.cached_tokens += request.computed
        return True

    def _reserve(self, request: Request, budget: int, ended: list[Request]) -> int:
        """Hold pages for the request's next tokens, preempting later requests. Return how many tokens."""
        count = min(request.length - request.computed, budget)
        while not self._grow_until_free(self._blocks.slide_and_count_missing(request, count)):
            is_alone = len(self._running) == 1
            if is_alone and count > 1:
                # Sliding windows need fewer pages if the prompt goes in smaller pieces.
                count //= 2
            elif is_alone and not request.has_token_in_flight:
                self._finish_too_long(request)
                ended.append(request)
                return 0
            elif self._preempt_newest() is request:
                return 0
        self._blocks.extend(request, count)
        return count

    def _finish_too_long(self, request: Request) -> None:
        if request.has_default_length and request.output:
            self._finish(request, "length")
        else:
            advice = "raise kv_cache_gb or free some memory, or shorten the request"
            request.error = TooLongError(f"{request.length} tokens do not fit in the KV cache; {advice}")
            self._finish(request, "error")

    def _preempt_newest(self) -> Request:
        request = self._running.pop()
        self._blocks.release(request)
        self._waiting.appendleft(request)
        self.stats.preemptions += 1
        return request

    def _grow_until_free(self, pages: int) -> bool:
        """Return whether so many pages are free, after growing the cache as far as it takes or may."""
        if pages > self._blocks.free_pages:
            self._runner.cache.grow(self._blocks.pages + pages - self._blocks.free_pages)
            self._blocks.add_pages(self._runner.cache.pages)
        return pages <= self._blocks.free_pages

    def _launch(self, work: dict[Request, int]) -> Samples:
        self._runner.cache.assign(self._blocks.take_new_entries())
        spans = {request: Span(self._blocks.row(request), n, request.computed) for request, n in work.items()}
        samples = self._runner.run(spans)
        for request, count in work.items():
            request.computed += count
        for request in samples.requests:
            request.length += 1
        return samples

    def _collect(self, samples: Samples) -> list[Request]:
        changed = []
        for request, token, logprobs in samples.wait():
            if request.finish_reason is not None:
                continue
            changed.append(request)
            if token is None:
                # NaN spreads to the earlier tokens of its step, so a prefix that is sound may hold it.
                self._blocks.forget_prefixes()
                request.error = self._runner.not_finite_error()
                self._finish(request, "error")
            elif token in request.stop_token_ids:
                self._finish(request, "stop")
            else:
                request.logprobs += [logprobs] if logprobs else []
                request.ids.append(token)
                if len(request.ids) == request.max_length:
                    self._finish(request, "length")
        return changed

    def _finish(self, request: Request, reason: FinishReason) -> None:
        if request in self._running:
            self._running.remove(request)
            self._blocks.release(request)
        else:
            self._waiting.remove(request)
        self._runner.sampler.forget(request)
        request.finish_reason = reason

    def _new_block_manager(self) -> BlockManager:
        cache, limits = self._runner.cache, self._limits
        blocks = BlockManager(
            cache.windows, cache.page_size, limits.sequences, reuse_prefixes=limits.prefix_cache
        )
        blocks.add_pages(cache.pages)
        return blocks

    def _update_stats(self) -> None:
        self.stats.running, self.stats.waiting = len(self._running), len(self._waiting)
        self.stats.pages = self._blocks.pages
        self.stats.used_pages = self._blocks.pages - self._blocks.free_pages
