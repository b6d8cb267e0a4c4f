"""The options of `generate` and `stream`, which are validated before any work is done."""

from collections.abc import Iterable
from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator, Field, StrictFloat, StrictInt

from engine.config.validation import Schema

DEFAULT_NEW_TOKENS = 128


class SamplingOptions(TypedDict, total=False):
    """The keyword arguments of `generate` and `stream`. None is the same as leaving one out."""

    max_new_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logprobs: int | None
    seed: int | None
    stop_token_ids: Iterable[int] | None


def _to_python(value: Any) -> Any:
    """Unwrap a NumPy or torch number, which strict validation would refuse."""
    return value.tolist() if hasattr(value, "tolist") else value


_Int = Annotated[StrictInt, BeforeValidator(_to_python)]
_Float = Annotated[StrictFloat, Field(allow_inf_nan=False), BeforeValidator(_to_python)]


class SamplingParams(Schema):
    max_new_tokens: Annotated[_Int, Field(ge=1)] = DEFAULT_NEW_TOKENS
    # 0 is greedy. None is greedy too, unless top_k or top_p is given, when it is 1.
    temperature: Annotated[_Float, Field(ge=0)] | None = None
    top_k: Annotated[_Int, Field(ge=1)] | None = None
    top_p: Annotated[_Float, Field(gt=0, le=1)] | None = None
    min_p: Annotated[_Float, Field(ge=0, le=1)] | None = None
    # As in transformers: it divides the logit of each token in the prompt or the output. None is 1.
    repetition_penalty: Annotated[_Float, Field(gt=0)] | None = None
    # As in OpenAI's API: they count only the output's tokens.
    presence_penalty: Annotated[_Float, Field(ge=-2, le=2)] = 0
    frequency_penalty: Annotated[_Float, Field(ge=-2, le=2)] = 0
    # Report each token's log probability, with this many of the likeliest tokens in its place.
    logprobs: Annotated[_Int, Field(ge=0, le=20)] | None = None
    seed: Annotated[_Int, Field(ge=0, lt=1 << 64)] | None = None
    # None means the model's own end-of-text tokens.
    stop_token_ids: frozenset[_Int] | None = None
