"""The options of `generate` and `stream`, which are validated before any work is done."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Self, TypedDict

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from engine.config.validation import Schema, one_of

DEFAULT_NEW_TOKENS = 128
REASONING_EFFORTS = ("low", "medium", "high")

# A JSON schema, or a function that transformers makes one from.
Tool = dict[str, Any] | Callable[..., Any]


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
    stop: str | Sequence[str] | None
    tools: Sequence[Tool] | None
    reasoning_effort: str | None
    enable_thinking: bool | None


def _to_python(value: Any) -> Any:
    """Unwrap a NumPy or torch number, which strict validation would refuse."""
    return value.tolist() if hasattr(value, "tolist") else value


_Int = Annotated[StrictInt, BeforeValidator(_to_python)]
_Float = Annotated[StrictFloat, Field(allow_inf_nan=False), BeforeValidator(_to_python)]
StopOption = Annotated[
    tuple[Annotated[StrictStr, Field(min_length=1, max_length=256)], ...],
    Field(max_length=16),
    BeforeValidator(lambda value: (value,) if isinstance(value, str) else value),
]


class SamplingParams(Schema):
    max_new_tokens: Annotated[_Int, Field(ge=1)] = DEFAULT_NEW_TOKENS
    # 0 is greedy. None is greedy too, unless top_k, top_p or min_p is given, when it is 1.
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
    # The answer ends before the first of these.
    stop: StopOption = ()
    # How many samples to draw for each prompt.
    n: Annotated[_Int, Field(ge=1, le=1024)] | None = None

    # For the chat template.
    tools: list[Tool] | None = None
    reasoning_effort: Annotated[str, one_of(*REASONING_EFFORTS)] | None = None
    enable_thinking: StrictBool | None = None

    def template_variables(self) -> dict[str, Any]:
        variables = {
            "tools": self.tools or None,
            "reasoning_effort": self.reasoning_effort,
            "enable_thinking": self.enable_thinking,
        }
        return {name: value for name, value in variables.items() if value is not None}

    def of_sample(self, index: int) -> Self:
        """Return the options for one of the `n` samples, which must not share a seed."""
        if self.seed is None or not index:
            return self
        # An odd 64-bit stride, so that the samples of neighbouring seeds do not overlap.
        return self.model_copy(update={"seed": (self.seed + index * 0x9E3779B97F4A7C15) % (1 << 64)})
