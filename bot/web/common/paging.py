"""Keyset pagination: a page starts after the sort key of the last item before it, so no page is slower."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter

from pipelines.errors import InputError

Item = TypeVar("Item")
Source = TypeVar("Source")

# The parts of a key, limited to values that both SQLite and PostgreSQL accept.
Number = Annotated[int, Field(ge=0, lt=2**31)]
BigNumber = Annotated[int, Field(ge=0, lt=2**63)]

NUMBER_KEY = TypeAdapter(tuple[Number])
BIG_NUMBER_KEY = TypeAdapter(tuple[BigNumber])


def encode_key(*key: object) -> str:
    """Return a sort key in the form of a page's `next`."""
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode().rstrip("=")


@dataclass(frozen=True)
class Page(Generic[Item]):
    """Part of a list. Pass `next` as `after` to get the following part; it is null on the last."""

    items: list[Item]
    next: str | None


@dataclass(frozen=True, kw_only=True)
class PageRequest:
    """The `after` and `limit` parameters of a request."""

    after: str | None = None
    limit: int = 50

    def key(self, shape: TypeAdapter[Item]) -> Item | None:
        """Return the sort key in `after`, if any. Raise `InputError` if it does not have this shape."""
        if not self.after:
            return None
        try:
            return shape.validate_json(base64.urlsafe_b64decode(self.after + "=="))
        except ValueError:
            raise InputError("`after` must be the `next` of an earlier page of this list") from None

    @property
    def rows(self) -> int:
        """How many rows to fetch: one more than the limit, to learn whether there is a next page."""
        return self.limit + 1

    def page(
        self,
        rows: Sequence[Source],
        *,
        key: Callable[[Source], tuple[Any, ...]],
        item: Callable[[Source], Item],
    ) -> Page[Item]:
        """Make a page of the rows that follow `after`. `item` turns a row into what the API returns."""
        shown = rows[: self.limit]
        following = encode_key(*key(shown[-1])) if len(rows) > self.limit else None
        return Page([item(row) for row in shown], following)

    def page_by_position(self, rows: Sequence[Source], *, item: Callable[[Source], Item]) -> Page[Item]:
        """Cut a page from a whole list whose items have no lasting sort key, so a position serves as one."""
        (start,) = self.key(NUMBER_KEY) or (0,)
        end = start + self.limit
        return Page([item(row) for row in rows[start:end]], encode_key(end) if end < len(rows) else None)
