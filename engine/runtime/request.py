"""What a caller may ask of `generate` and `stream`, checked before any work is done."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypedDict

from engine.errors import EngineError

DEFAULT_NEW_TOKENS = 128


class RequestOptions(TypedDict, total=False):
    """The keyword arguments of `generate` and `stream`. None is the same as leaving one out."""

    max_new_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None
    stop_token_ids: Iterable[int] | None


@dataclass(frozen=True)
class Request:
    max_new_tokens: int
    # 0 is greedy.
    temperature: float
    top_k: int | None
    top_p: float | None
    seed: int | None
    # None is the model's own end-of-text tokens.
    stop_token_ids: frozenset[int] | None


def read_request(options: RequestOptions) -> Request:
    if unknown := sorted(options.keys() - RequestOptions.__optional_keys__):
        known = ", ".join(RequestOptions.__annotations__)
        raise EngineError(f"unknown option {unknown[0]}; the options are {known}")

    def whole(name: str, least: int) -> int | None:
        value = options.get(name)
        if value is None:
            return None
        if not isinstance(value, Integral) or not least <= int(value) < 1 << 64:
            raise EngineError(f"{name} must be a whole number from {least} to 2**64 - 1, not {value!r}")
        return int(value)

    top_k, top_p = whole("top_k", 1), options.get("top_p")
    if top_p is not None and not 0 < _real(top_p) <= 1:
        raise EngineError(f"top_p must be over 0 and at most 1, not {top_p!r}")
    temperature = options.get("temperature")
    if temperature is None:
        temperature = 0 if top_k is None and top_p is None else 1
    if not 0 <= _real(temperature) < math.inf:
        raise EngineError(f"temperature must be 0 or more, not {temperature!r}")
    stops = options.get("stop_token_ids")
    return Request(
        max_new_tokens=whole("max_new_tokens", 1) or DEFAULT_NEW_TOKENS,
        temperature=float(temperature),
        top_k=top_k,
        top_p=top_p,
        seed=whole("seed", 0),
        stop_token_ids=None if stops is None else frozenset(token_ids(stops)),
    )


def token_ids(values: Iterable[Any]) -> list[int]:
    try:
        return list(map(operator.index, values))
    except TypeError as error:
        raise EngineError(f"token ids must be a list of whole numbers: {error}") from None


def _real(value: object) -> float:
    """What is no number becomes NaN, which lies in no range."""
    return float(value) if isinstance(value, Real) else math.nan
