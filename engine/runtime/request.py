"""One sequence that the scheduler continues, and what it has produced so far."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from engine.errors import EngineError
from engine.runtime.sampling_params import SamplingParams

FinishReason = Literal["stop", "length", "abort", "error"]


class TokenLogprobs(NamedTuple):
    """The model's own log probabilities, before penalties, temperature and filters."""

    logprob: float
    # The likeliest tokens in this place with theirs, best first.
    top: tuple[tuple[int, float], ...]


class Request:
    """Only the scheduler writes to it, and sets `finish_reason` last, so other threads may read it."""

    def __init__(
        self,
        prompt: Sequence[int],
        params: SamplingParams,
        max_new_tokens: int,
        stop_token_ids: Collection[int],
        *,
        has_default_length: bool = False,
    ) -> None:
        self.params, self.stop_token_ids = params, stop_token_ids
        self.prompt_length, self.max_length = len(prompt), len(prompt) + max_new_tokens
        # If the caller named no length, outgrowing the KV cache ends the output, and is no error.
        self.has_default_length = has_default_length
        # The prompt, then the output without its stop token.
        self.ids = list(prompt)
        # One for each output token, if `params.logprobs` asks for them.
        self.logprobs: list[TokenLogprobs] = []
        self.finish_reason: FinishReason | None = None
        self.error: EngineError | None = None
        # How many of the prompt's tokens were found in the prefix cache.
        self.cached_tokens = 0

        # The length of `ids`, plus the token that is sampled but has not reached the host yet.
        self.length = len(prompt)
        # How many tokens the KV cache holds once the steps launched so far have run.
        self.computed = 0

    @property
    def has_token_in_flight(self) -> bool:
        return self.length > len(self.ids)

    @property
    def output(self) -> list[int]:
        return self.ids[self.prompt_length :]
