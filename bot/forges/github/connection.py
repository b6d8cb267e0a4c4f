"""Requests about one repository, each with that repository's token."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from pydantic import RootModel

from bot.forges.base import ForgeError
from bot.forges.github import payloads
from bot.forges.github.api import Answer, Api
from bot.forges.github.credentials import Credentials

_PAGE_SIZE = 100

Item = TypeVar("Item")


class Connection:
    """Paths are relative to `/repos/OWNER/NAME`."""

    def __init__(self, api: Api, credentials: Credentials) -> None:
        self._api = api
        self.credentials = credentials

    def pages(
        self, repository: str, path: str, query: Mapping[str, str], shape: type[RootModel[list[Item]]]
    ) -> Iterator[Item]:
        # Pages are counted rather than followed: behind a proxy, the links name another host.
        for page in itertools.count(1):
            answer = self.send("GET", repository, path, query={**query, "per_page": _PAGE_SIZE, "page": page})
            items = answer.read(shape).root
            yield from items
            if not items or not answer.has_next_page:
                return

    def send(
        self,
        verb: str,
        repository: str,
        path: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, object] | None = None,
    ) -> Answer:
        name = repository_name(repository)
        path = f"/repos/{name}{path}"
        token = self.credentials.token(name)
        answer = self._api.send(verb, path, token=token, query=query, body=body)
        # A request that got a 401 had no effect, so sending it again doubles nothing.
        if answer.status == 401 and self.credentials.discard(name, token):
            answer = self._api.send(verb, path, token=self.credentials.token(name), query=query, body=body)
        return answer


def repository_name(repository: str) -> str:
    if not re.fullmatch(payloads.REPOSITORY_NAME, repository) or repository.endswith(("/.", "/..")):
        raise ForgeError(f"{repository!r} is not a repository's owner/name", permanent=True)
    return repository.lower()
