"""Pydantic types for settings, which accept common spellings such as `@login` or a repository's URL."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator


def _matching(pattern: str, error_message: str) -> Callable[[str], str]:
    """Return a validator that extracts the pattern's first group."""

    def read(text: str) -> str:
        if found := re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.ASCII):
            return found[1]
        raise ValueError(error_message)

    return read


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    # An empty list of users means "no restriction", so a lone comma must fail validation, not become empty.
    return value.replace(",", " ").split() or value.split()


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _without_hash(value: object) -> object:
    return value.removeprefix("#") if isinstance(value, str) else value


_LOGIN = _matching(r"@?(\w[\w.-]*(?:\[bot\])?)", "must be logins, separated by commas")
_REPOSITORY = _matching(
    r"(?:https?://[^/]+/|git@[^:]+:)?([\w-]+/[\w.-]+?)(?:\.git)?/?",
    "must be of the form owner/name, separated by commas",
)
_BRANCH = _matching(
    r"(?:refs/heads/)?+((?!refs/|[#/.]|.*/[./])[^\s;|\"'`{}~^:?\[\\\u2018-\u201e\uff0c]+(?<![/.]))",
    "must be branches' names, separated by commas",
)
_VARIABLE = _matching(r"([a-z_]\w*)", "must be variables' names, separated by commas")
_URL = _matching(
    r"(https?://(?:[^\s?#/]*@)?(?:[^\s?#/:@\[\]]+|\[[\w:.%]+\])(?::\d{1,5})?(?:/[^\s?#]*)?)",
    "must be an address such as https://example.org",
)

Lowercase = BeforeValidator(_lower)
Branch = Annotated[str, AfterValidator(_BRANCH)]
Url = Annotated[str, AfterValidator(_URL)]
IssueNumber = Annotated[int, BeforeValidator(_without_hash)]

_List = BeforeValidator(_split)
# GitHub ignores case in the names of accounts and repositories.
Logins = Annotated[tuple[Annotated[str, Lowercase, AfterValidator(_LOGIN)], ...], _List]
Repositories = Annotated[tuple[Annotated[str, Lowercase, AfterValidator(_REPOSITORY)], ...], _List]
Branches = Annotated[tuple[Branch, ...], _List]
Variables = Annotated[tuple[Annotated[str, AfterValidator(_VARIABLE)], ...], _List]
