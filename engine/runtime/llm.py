"""`engine.LLM`, the face of the language models."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, TypedDict, Unpack, overload

import torch
from torch import Tensor

from engine.checkpoints.folder import Checkpoint, parse_dtype
from engine.checkpoints.hub import resolve_folder
from engine.errors import EngineError
from engine.runtime.build import plan_for
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.generation import Runner
from engine.runtime.loader import load_decoder
from engine.runtime.parallel import Ranks
from engine.runtime.plan import Options
from engine.runtime.sampling import Sampling
from engine.runtime.tokenizer import Messages, Tokenizer

# Text, token ids, or a conversation for the chat template.
Prompt = str | Sequence[int] | Messages

DEFAULT_NEW_TOKENS = 128


class Request(TypedDict, total=False):
    """The keyword arguments of `generate` and `stream`."""

    max_new_tokens: int
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None
    # In place of the model's own end-of-text tokens. With none, exactly `max_new_tokens` come.
    stop_token_ids: Iterable[int] | None


@dataclass(frozen=True)
class Completion:
    """What followed one prompt, without the token that stopped it. With no tokenizer there is no text."""

    text: str
    token_ids: list[int]
    finish_reason: Literal["stop", "length"]


class LLM:
    """A language model from a published checkpoint, a converted one, a built engine or a hub name.

    `device` defaults to the GPU if there is one, and `dtype` to the checkpoint's. `docs/engine.md` describes
    the other options. Whatever is wrong with the folder or the options raises `EngineError`.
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
        tensor_parallel: bool = False,
        random_weights: bool = False,
    ) -> None:
        if device is None and tensor_parallel and torch.cuda.is_available():
            device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        self.device = resolve_device(device)
        checkpoint = Checkpoint.open(model, weights=not random_weights)
        self.dtype = checkpoint.dtype if dtype is None else parse_dtype(dtype)
        options = Options(quantize_activations, fp8_kv_cache, use_custom_cublas_mm)
        self.plan = plan_for(checkpoint, sm_of(self.device), options)
        self._config, self._stop_token_ids = checkpoint.config, checkpoint.stop_token_ids
        self._tokenizer_folder = (
            checkpoint.folder if tokenizer is None else resolve_folder(tokenizer, weights=False)
        )
        ranks = Ranks.join(self.device) if tensor_parallel else Ranks()
        try:
            decoder = load_decoder(
                checkpoint, self.plan, self.dtype, self.device, ranks, random_weights=random_weights
            )
        except torch.OutOfMemoryError as error:
            raise EngineError(f"{model}: the weights do not fit on {self.device}. {error}") from None
        self._runner = Runner(decoder, ranks)

    def logits(self, input_ids: Tensor | Sequence[Sequence[int]]) -> Tensor:
        """Return float32 `[batch, length, vocabulary]`, on the model's device, for ids `[batch, length]`."""
        rows = _as_list(input_ids)
        if not rows or not all(_is_list(row) and len(row) == len(rows[0]) for row in rows):
            raise EngineError("input_ids must have the shape [batch, length]")
        logits = self._runner.logits([self._checked(row, 0) for row in rows])
        return logits.view(len(rows), -1, logits.shape[1])

    @overload
    def generate(self, prompts: Prompt, **request: Unpack[Request]) -> Completion: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompts: Sequence[Prompt], **request: Unpack[Request]) -> list[Completion]: ...
    def generate(self, prompts: Any, **request: Unpack[Request]) -> Completion | list[Completion]:
        """Continue one prompt, or a list of them as one batch. Greedy unless the request says otherwise."""
        items = [prompts] if isinstance(prompts, str) else _as_list(prompts)
        is_batch = not isinstance(prompts, str) and all(isinstance(i, str) or _is_list(i) for i in items)
        count, sampling, stops = self._read(request)
        batch = [self._encode(prompt, count) for prompt in (items if is_batch else [prompts])]
        if not batch:
            return []
        outputs: list[list[int]] = [[] for _ in batch]
        running = set(range(len(batch)))
        with closing(self._runner.tokens(batch, count, sampling)) as steps:
            for tokens in steps:
                running = {row for row in running if tokens[row] not in stops}
                if not running:
                    break
                for row in running:
                    outputs[row].append(tokens[row])
        has_text = (self._tokenizer_folder / "tokenizer.json").exists()
        completions = [
            Completion(
                self._tokenizer.decode(ids) if has_text else "", ids, "length" if row in running else "stop"
            )
            for row, ids in enumerate(outputs)
        ]
        return completions if is_batch else completions[0]

    def stream(self, prompt: Prompt, **request: Unpack[Request]) -> Iterator[str]:
        """Yield the text that `generate` would give for one prompt, piece by piece."""
        count, sampling, stops = self._read(request)
        steps = self._runner.tokens([self._encode(prompt, count)], count, sampling)
        return self._tokenizer.pieces(
            takewhile(lambda token: token not in stops, (step[0] for step in steps))
        )

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._tokenizer_folder)

    def _read(self, request: Request) -> tuple[int, Sampling, frozenset[int]]:
        if unknown := sorted(request.keys() - Request.__optional_keys__):
            raise EngineError(
                f"unknown option {unknown[0]}; the options are {', '.join(Request.__annotations__)}"
            )
        count, stops = request.get("max_new_tokens", DEFAULT_NEW_TOKENS), request.get("stop_token_ids")
        if not isinstance(count, int) or count < 1:
            raise EngineError(f"max_new_tokens must be a whole number from 1, not {count!r}")
        sampling = Sampling(
            request.get("temperature"), request.get("top_k"), request.get("top_p"), request.get("seed")
        )
        return count, sampling, frozenset(self._stop_token_ids if stops is None else _token_ids(stops))

    def _encode(self, prompt: Any, new_tokens: int) -> list[int]:
        if isinstance(prompt, str):
            return self._checked(self._tokenizer.encode(prompt), new_tokens)
        items = _as_list(prompt)
        is_chat = bool(items) and isinstance(items[0], Mapping)
        return self._checked(self._tokenizer.encode_chat(items) if is_chat else items, new_tokens)

    def _checked(self, prompt: Sequence[Any], new_tokens: int) -> list[int]:
        limit, vocabulary = self._config.max_positions, self._config.vocab_size
        if len(prompt) + new_tokens > limit:
            raise EngineError(
                f"{len(prompt)} prompt tokens and {new_tokens} new ones exceed the model's {limit} positions"
            )
        ids = _token_ids(prompt)
        if not ids:
            raise EngineError("a prompt is empty")
        # On a GPU, a token outside the table would end the CUDA context.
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


def _token_ids(values: Iterable[Any]) -> list[int]:
    try:
        return list(map(operator.index, values))
    except TypeError as error:
        raise EngineError(f"token ids must be a list of whole numbers: {error}") from None
