"""Lists in pages. A page begins after a key, so the last page costs what the first does."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter

from pipelines.errors import InputError

Item = TypeVar("Item")
Source = TypeVar("Source")

# What every database takes as a parameter.
Number = Annotated[int, Field(ge=0, lt=2**31)]
BigNumber = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[str, Field(pattern=r"^[^\x00]*$")]

NUMBER_KEY = TypeAdapter(tuple[Number])
BIG_NUMBER_KEY = TypeAdapter(tuple[BigNumber])


def after(*key: object) -> str:
    """Spell a key as a page's `next`."""
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode().rstrip("=")


@dataclass(frozen=True)
class Page(Generic[Item]):
    """Part of a list. Pass `next` as `after` to get the following part; it is null on the last."""

    items: list[Item]
    next: str | None


@dataclass(frozen=True, kw_only=True)
class Window:
    """Which part of a list is wanted."""

    after: str | None = None
    limit: int = 50

    def key(self, shape: TypeAdapter[Item]) -> Item | None:
        """Read the key that the page follows; raise `InputError` for one that no page of this list gave."""
        if not self.after:
            return None
        try:
            return shape.validate_json(base64.urlsafe_b64decode(self.after + "=="))
        except ValueError:
            raise InputError("`after` must be the `next` of an earlier page of this list") from None

    @property
    def rows(self) -> int:
        """How many rows to fetch: the one too many shows that there is a next page."""
        return self.limit + 1

    def page(
        self,
        rows: Sequence[Source],
        *,
        key: Callable[[Source], tuple[Any, ...]],
        item: Callable[[Source], Item],
    ) -> Page[Item]:
        shown = rows[: self.limit]
        following = after(*key(shown[-1])) if len(rows) > self.limit else None
        return Page([item(row) for row in shown], following)
