"""Validation with pydantic, with errors raised as an EngineError that names the key."""

import reprlib
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

from pydantic import AfterValidator, BaseModel, ValidationError, model_validator

from engine.errors import EngineError


@cache
def one_of(*choices: str) -> AfterValidator:
    """Accept any of `choices` in any letter case, and return it as it is spelled here."""

    def match(value: str) -> str:
        for choice in choices:
            if choice.lower() == value.strip().lower():
                return choice
        raise ValueError(f"should be {' or '.join(choices)}")

    return AfterValidator(match)


def explain(errors: ValidationError, *parents: str) -> str:
    """Describe the first error, as in "top_p is 2, but should be less than or equal to 1"."""
    error = errors.errors()[0]
    key = ".".join(map(str, (*parents, *error["loc"])))
    if error["type"] == "missing":
        return f"{key} is missing"
    rule = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key or 'the config'} is {reprlib.repr(error['input'])}, but {rule}"


class Schema(BaseModel):
    """Options given in Python or YAML, where None is the same as leaving one out."""

    @model_validator(mode="before")
    @classmethod
    def _drop_none(cls, values: object) -> dict[Any, Any]:
        if not isinstance(values, Mapping):
            raise ValueError("should be a mapping")
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def parse(cls, values: object) -> Self:
        """Validate `values`, in which every key must be a field."""
        if isinstance(values, Mapping) and (unknown := values.keys() - cls.model_fields):
            raise EngineError(
                f"unknown option {unknown.pop()!r}; the options are {', '.join(cls.model_fields)}"
            )
        try:
            return cls.model_validate(values)
        except ValidationError as errors:
            raise EngineError(explain(errors)) from None
