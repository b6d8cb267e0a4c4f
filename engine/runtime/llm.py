"""`engine.LLM`, the public interface to the language models."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Unpack, overload

import torch
from torch import Tensor

from engine.checkpoints.checkpoint import Checkpoint, parse_dtype
from engine.checkpoints.hub import resolve_folder
from engine.errors import EngineError
from engine.runtime.chat_template import Messages
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.generation_loop import GenerationLoop
from engine.runtime.kernel_plan import PlanOptions, plan_for
from engine.runtime.limits import Limits
from engine.runtime.loader import load_decoder
from engine.runtime.request import Request
from engine.runtime.sampling_params import SamplingOptions, SamplingParams
from engine.runtime.tensor_parallel import TensorParallel, device_of_rank
from engine.runtime.tokenizer import TOKENIZER_FILE, Tokenizer

# Text, token ids, or a conversation for the chat template.
Prompt = str | Sequence[int] | Messages


@dataclass(frozen=True)
class Completion:
    """One prompt's output, without the stop token. `text` is empty if the model has no tokenizer."""

    text: str
    token_ids: list[int]
    finish_reason: Literal["stop", "length"]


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
        self._config, self._folder = checkpoint.config, checkpoint.folder
        self._stop_token_ids = frozenset(checkpoint.stop_token_ids)
        if tokenizer is not None:
            # Read it first, so that a wrong tokenizer fails before the weights take minutes to load.
            self._tokenizer = Tokenizer(resolve_folder(tokenizer))
        self._has_tokenizer = tokenizer is not None or (self._folder / TOKENIZER_FILE).exists()
        parallel = TensorParallel.join(self.device) if tensor_parallel else TensorParallel()
        try:
            decoder = load_decoder(
                checkpoint, self.plan, self.dtype, self.device, parallel, random_weights=random_weights
            )
        except torch.OutOfMemoryError as error:
            raise EngineError(f"{model}: the weights do not fit on {self.device}. {error}") from None
        self._loop = GenerationLoop(decoder, parallel, limits)

    def logits(self, input_ids: Tensor | Sequence[Sequence[int]]) -> Tensor:
        """Return float32 `[batch, length, vocabulary]`, on the model's device, for ids `[batch, length]`."""
        rows = _as_list(input_ids)
        if not rows or not all(_is_list(row) and len(row) == len(rows[0]) for row in rows):
            raise EngineError("input_ids must have the shape [batch, length]")
        logits = self._loop.logits([self._check_prompt(row, 0) for row in rows])
        return logits.view(len(rows), -1, logits.shape[1])

    @overload
    def generate(self, prompt: Prompt, **options: Unpack[SamplingOptions]) -> Completion: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompt: Sequence[Prompt], **options: Unpack[SamplingOptions]) -> list[Completion]: ...
    def generate(self, prompt: Any, **options: Unpack[SamplingOptions]) -> Completion | list[Completion]:
        """Continue one prompt, or a list of them as one batch. Greedy unless the options say otherwise."""
        items = [prompt] if isinstance(prompt, str) else _as_list(prompt)
        is_batch = not isinstance(prompt, str) and all(isinstance(i, str) or _is_list(i) for i in items)
        params = SamplingParams.parse(options)
        stops = self._stop_tokens(params)
        batch = [self._encode(each, params.max_new_tokens) for each in (items if is_batch else [prompt])]
        requests = [Request(ids, params, params.max_new_tokens, stops) for ids in batch]
        self._loop.add(*requests)
        try:
            completions = [self._complete(request) for request in requests]
        finally:
            self._loop.abort(*requests)
        return completions if is_batch else completions[0]

    def stream(self, prompt: Prompt, **options: Unpack[SamplingOptions]) -> Iterator[str]:
        """Yield the text that `generate` would give for one prompt, piece by piece."""
        params = SamplingParams.parse(options)
        stops = self._stop_tokens(params)
        request = Request(self._encode(prompt, params.max_new_tokens), params, params.max_new_tokens, stops)
        return self._tokenizer.decode_stream(self._loop.tokens(request))

    def _complete(self, request: Request) -> Completion:
        self._loop.run_until(lambda: request.finish_reason is not None)
        if request.error:
            raise request.error
        reason: Literal["stop", "length"] = "stop" if request.finish_reason == "stop" else "length"
        return Completion(self._text(request.output), request.output, reason)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._folder)

    def _text(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids) if self._has_tokenizer else ""

    def _stop_tokens(self, params: SamplingParams) -> frozenset[int]:
        return self._stop_token_ids if params.stop_token_ids is None else params.stop_token_ids

    def _encode(self, prompt: Any, new_tokens: int) -> list[int]:
        if isinstance(prompt, str):
            return self._check_prompt(self._tokenizer.encode(prompt), new_tokens)
        items = _as_list(prompt)
        is_chat = bool(items) and isinstance(items[0], Mapping)
        return self._check_prompt(self._tokenizer.encode_chat(items) if is_chat else items, new_tokens)

    def _check_prompt(self, prompt: Sequence[Any], new_tokens: int) -> list[int]:
        limit, vocabulary = self._loop.max_positions, self._config.vocab_size
        if len(prompt) + new_tokens > limit:
            raise EngineError(
                f"{len(prompt)} prompt tokens and {new_tokens} new ones exceed the model's {limit} positions"
            )
        try:
            ids = list(map(operator.index, prompt))
        except TypeError as error:
            raise EngineError(f"token ids must be a list of whole numbers: {error}") from None
        if not ids:
            raise EngineError("a prompt is empty")
        # On a GPU, an index outside the embedding table would break the CUDA context for good.
        for token in (min(ids), max(ids)):
            if not 0 <= token < vocabulary:
                raise EngineError(f"token {token} is outside the model's vocabulary of {vocabulary}")
        return ids


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _as_list(value: Any) -> list[Any]:
    if not _is_list(value):
        raise EngineError(f"expected text, token ids or messages, not {type(value).__name__}")
    return list(value.tolist() if hasattr(value, "tolist") else value)
