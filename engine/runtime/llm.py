"""`engine.LLM`, the public interface to the language models."""

import os
from collections.abc import Generator, Sequence
from typing import Any, Unpack, overload

import torch
from torch import Tensor

from engine.checkpoints.checkpoint import Checkpoint, parse_dtype
from engine.errors import EngineError
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.generation_loop import GenerationLoop
from engine.runtime.kernel_plan import PlanOptions, plan_for
from engine.runtime.limits import Limits
from engine.runtime.loader import load_decoder
from engine.runtime.prompts import Prompt, PromptReader, as_list, is_batch, is_list
from engine.runtime.reply import Completion, Reply
from engine.runtime.reply_parsers import Delta
from engine.runtime.sampling_params import DEFAULT_NEW_TOKENS, SamplingOptions
from engine.runtime.tensor_parallel import TensorParallel, device_of_rank


class LLM:
    """A language model from a published checkpoint, a converted one, a built engine or a hub name.

    `device` defaults to the GPU if there is one, and `dtype` to the checkpoint's. A bad folder or option
    raises `EngineError`. `docs/engine/language-models.md` describes the other options.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        *,
        tokenizer: str | os.PathLike[str] | None = None,
        quantize_activations: bool | None = None,
        fp8_kv_cache: bool | None = None,
        use_custom_cublas_mm: bool | None = None,
        kv_cache_gb: float | None = None,
        prefix_cache: bool = True,
        tensor_parallel: bool = False,
        random_weights: bool = False,
        ignore_generation_config: bool = False,
    ) -> None:
        self.device = resolve_device(device_of_rank(device) if tensor_parallel else device)
        checkpoint = Checkpoint.open(model)
        self.dtype = checkpoint.dtype if dtype is None else parse_dtype(dtype)
        options = PlanOptions.parse(
            {
                "quantize_activations": quantize_activations,
                "fp8_kv_cache": fp8_kv_cache,
                "use_custom_cublas_mm": use_custom_cublas_mm,
            }
        )
        limits = Limits.parse({"kv_cache_gb": kv_cache_gb, "prefix_cache": prefix_cache})
        self.plan = plan_for(checkpoint, sm_of(self.device), options)
        self.prompts = PromptReader(checkpoint, tokenizer, ignore_generation_config)
        parallel = TensorParallel.join(self.device) if tensor_parallel else TensorParallel()
        try:
            decoder = load_decoder(
                checkpoint, self.plan, self.dtype, self.device, parallel, random_weights=random_weights
            )
        except torch.OutOfMemoryError as error:
            raise EngineError(f"{model}: the weights do not fit on {self.device}. {error}") from None
        self._loop = GenerationLoop(decoder, parallel, limits)

    @property
    def loop(self) -> GenerationLoop:
        return self._loop

    def logits(self, input_ids: Tensor | Sequence[Sequence[int]]) -> Tensor:
        """Return float32 `[batch, length, vocabulary]`, on the model's device, for ids `[batch, length]`."""
        rows = as_list(input_ids)
        if not rows or not all(is_list(row) and len(row) == len(rows[0]) for row in rows):
            raise EngineError("input_ids must have the shape [batch, length]")
        logits = self._loop.logits([self.prompts.check_ids(row, 0) for row in rows])
        return logits.view(len(rows), -1, logits.shape[1])

    @overload
    def generate(self, prompt: Prompt, **options: Unpack[SamplingOptions]) -> Completion: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompt: Sequence[Prompt], **options: Unpack[SamplingOptions]) -> list[Completion]: ...
    @overload
    def generate(self, prompt: Prompt, *, n: int, **options: Unpack[SamplingOptions]) -> list[Completion]: ...  # type: ignore[overload-overlap]
    @overload
    def generate(
        self, prompt: Sequence[Prompt], *, n: int, **options: Unpack[SamplingOptions]
    ) -> list[list[Completion]]: ...
    def generate(self, prompt: Any, **options: Any) -> Any:
        """Continue one prompt, or a list of them as one batch. Greedy unless the options say otherwise.

        With `n`, each prompt gives a list of that many completions.
        """
        params, many = self.prompts.params(options), is_batch(prompt)
        prompts = as_list(prompt) if many else [prompt]
        groups = [self.prompts.replies(each, params, DEFAULT_NEW_TOKENS) for each in prompts]
        completions = iter(self._complete([reply for group in groups for reply in group]))
        results = [[next(completions) for _ in group] if params.n else next(completions) for group in groups]
        return results if many else results[0]

    def stream(self, prompt: Prompt, **options: Unpack[SamplingOptions]) -> Generator[str, None, None]:
        """Yield the `text` that `generate` would give for one prompt, piece by piece."""
        return (delta.text for delta in self.stream_deltas(prompt, **options) if delta.text)

    def stream_deltas(
        self, prompt: Prompt, **options: Unpack[SamplingOptions]
    ) -> Generator[Delta, None, None]:
        """Like `stream`, with the reasoning and the tool calls too."""
        params = self.prompts.params(options)
        if (params.n or 1) > 1 or params.logprobs is not None:
            raise EngineError("a stream is the text of one sample: for n or logprobs, use generate")
        # Without a tokenizer there would be nothing to yield, so let its absence raise.
        _ = self.prompts.tokenizer
        return self._deltas(*self.prompts.replies(prompt, params, DEFAULT_NEW_TOKENS))

    def _deltas(self, reply: Reply) -> Generator[Delta, None, None]:
        self._loop.add(reply.request)
        try:
            while reply.finish_reason is None:
                self._loop.run_until(lambda: reply.has_news)
                if delta := reply.read():
                    yield delta
        finally:
            self._loop.abort(reply.request)

    def _complete(self, replies: list[Reply]) -> list[Completion]:
        requests = [reply.request for reply in replies]
        # Only these are read after every step. All processes read the same tokens, so they abort together.
        watched = [reply for reply in replies if reply.request.params.stop]

        def complete(reply: Reply) -> Completion:
            def has_ended() -> bool:
                return reply.finish_reason is not None or reply.request.finish_reason is not None

            while not has_ended():
                self._loop.run_until(lambda: has_ended() or any(each.has_news for each in watched))
                for each in watched:
                    if each.has_news:
                        each.read()
                        if each.finish_reason:
                            self._loop.abort(each.request)
            return reply.completion()

        self._loop.add(*requests)
        try:
            return list(map(complete, replies))
        finally:
            self._loop.abort(*requests)
