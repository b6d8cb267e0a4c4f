"""Checks a caller's prompt and options, and turns them into requests for the scheduler."""

import operator
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from engine.checkpoints.checkpoint import Checkpoint
from engine.errors import EngineError, TooLongError
from engine.runtime.generation_config import default_options
from engine.runtime.limits import MAX_POSITIONS
from engine.runtime.reply import Reply
from engine.runtime.reply_parsers import ReplyFormat
from engine.runtime.request import Request
from engine.runtime.sampling_params import SamplingParams
from engine.runtime.tokenizer import TOKENIZER_FILE, Messages, Tokenizer

# Text, token ids, or a conversation for the chat template.
Prompt = str | Sequence[int] | Messages


class PromptReader:
    """Does not use the device, so any thread may call it while another runs the steps."""

    def __init__(
        self, checkpoint: Checkpoint, tokenizer: str | os.PathLike[str] | None, ignore_generation_config: bool
    ) -> None:
        self.max_positions = min(checkpoint.config.max_positions, MAX_POSITIONS)
        self.has_tokenizer = tokenizer is not None or (checkpoint.folder / TOKENIZER_FILE).exists()
        self._vocabulary = checkpoint.config.vocab_size
        self._source = checkpoint.hub_name or checkpoint.folder
        self._stop_token_ids = frozenset(checkpoint.stop_token_ids)
        self._defaults = {} if ignore_generation_config else default_options(checkpoint)
        if tokenizer is not None:
            # Read it now, so that a wrong tokenizer fails before the weights take minutes to load.
            self.tokenizer = Tokenizer(tokenizer)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._source)

    @cached_property
    def reply_format(self) -> ReplyFormat:
        return ReplyFormat(self.tokenizer)

    def params(self, options: Mapping[str, Any]) -> SamplingParams:
        given = {name: value for name, value in options.items() if value is not None}
        params = SamplingParams.parse(self._defaults | given)
        if given.get("stop") and not self.has_tokenizer:
            raise EngineError("stop strings need a tokenizer, and the model has none")
        return params

    def replies(self, prompt: Any, params: SamplingParams, default_new_tokens: int) -> list[Reply]:
        """Return the prompt's `n` replies, not yet started. The default length shrinks to fit the model."""
        ids, is_chat = self._encode(prompt, params)
        is_default = "max_new_tokens" not in params.model_fields_set
        if is_default:
            new_tokens = max(1, min(default_new_tokens, self.max_positions - len(ids)))
        else:
            new_tokens = params.max_new_tokens
        ids = self.check_ids(ids, new_tokens)
        reply_format = self.reply_format if self.has_tokenizer else None
        stops, has_tools = params.stop_token_ids, bool(params.tools)
        if stops is None:
            stops = self._stop_token_ids.union(reply_format.stop_token_ids if reply_format else ())
        return [
            Reply(
                Request(ids, params.of_sample(index), new_tokens, stops, has_default_length=is_default),
                reply_format.parser(ids, is_chat=is_chat, has_tools=has_tools) if reply_format else None,
            )
            for index in range(params.n or 1)
        ]

    def check_ids(self, prompt: Sequence[Any], new_tokens: int) -> list[int]:
        if len(prompt) + new_tokens > (limit := self.max_positions):
            raise TooLongError(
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
            if not 0 <= token < self._vocabulary:
                raise EngineError(f"token {token} is outside the model's vocabulary of {self._vocabulary}")
        return ids

    def _encode(self, prompt: Any, params: SamplingParams) -> tuple[list[Any], bool]:
        """Return the prompt's tokens, and whether it is a conversation."""
        items = [] if isinstance(prompt, str) else as_list(prompt)
        variables = params.template_variables()
        if items and isinstance(items[0], Mapping):
            return self.tokenizer.encode_chat(items, **variables), True
        if variables:
            raise EngineError(f"{min(variables)} is for the chat template, so the prompt must be messages")
        return self.tokenizer.encode(prompt) if isinstance(prompt, str) else items, False


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def is_batch(prompt: Any) -> bool:
    """Return whether this is a list of prompts, and not one prompt."""
    return not isinstance(prompt, str) and all(isinstance(i, str) or is_list(i) for i in as_list(prompt))


def as_list(value: Any) -> list[Any]:
    if not is_list(value):
        raise EngineError(f"expected text, token ids or messages, not {type(value).__name__}")
    return list(value.tolist() if hasattr(value, "tolist") else value)
