"""Fills the API's dataclasses from stored rows."""

from dataclasses import fields
from typing import Any, TypeVar

Answer = TypeVar("Answer", bound=Any)


def from_attributes(kind: type[Answer], source: object, /, **given: object) -> Answer:
    """Build a dataclass. Each field that is not given is copied from `source`'s attribute of that name."""
    copied = {field.name: getattr(source, field.name) for field in fields(kind) if field.name not in given}
    answer: Answer = kind(**copied, **given)
    return answer
