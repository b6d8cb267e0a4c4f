"""The parameters that routes share, limited to values that both SQLite and PostgreSQL accept."""

from datetime import date
from typing import Annotated

from fastapi import Depends, Path, Query
from pydantic import BeforeValidator, Field

from bot.web.common.paging import PageRequest

MAX_PER_PAGE = 200
_NO_NUL = r"^[^\x00]*$"

Id = Annotated[int, Path(ge=1, lt=2**31)]
BigId = Annotated[int, Path(ge=1, lt=2**63)]
JobId = Annotated[str, Path(max_length=200, pattern=_NO_NUL)]
Text = Annotated[str, Query(max_length=8_000, pattern=_NO_NUL)]
OptionalText = Annotated[str | None, Query(max_length=8_000, pattern=_NO_NUL)]
OptionalId = Annotated[int | None, Query(ge=1, lt=2**31)]
Count = Annotated[int, Query(ge=0, lt=2**31)]
LogStart = Annotated[int | None, Query(ge=0, description="A byte offset; without it, the end of the log.")]
# A form sends an empty field as an empty value.
Sm = Annotated[
    Annotated[int, Field(ge=0, lt=2**31)] | None,
    BeforeValidator(lambda text: None if text == "" else text),
    Query(description="Such as 90; 0 is the CPU."),
]
Words = Annotated[
    str, Query(max_length=1_000, pattern=_NO_NUL, description="Parts of a test's id, in any case.")
]
Day = Annotated[date | None, Query(description="Only those that ended on this day, in UTC.")]
Days = Annotated[int, Query(ge=1, le=366, description="How many days, ending today.")]


async def _page_request(
    after: Annotated[str | None, Query(max_length=32_000, description="The previous page's `next`.")] = None,
    limit: Annotated[
        int, Query(ge=1, le=MAX_PER_PAGE, description="The size of a page.")
    ] = PageRequest.limit,
) -> PageRequest:
    return PageRequest(after=after, limit=limit)


Paging = Annotated[PageRequest, Depends(_page_request)]
