"""Requests about one repository, each with that repository's token."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlencode

from pydantic import RootModel

from bot.forges.base import ForgeError
from bot.forges.github import payloads
from bot.forges.github.api import Api, ApiResponse
from bot.forges.github.cache import AnswerCache
from bot.forges.github.credentials import Credentials

_PAGE_SIZE = 100

Item = TypeVar("Item")


class Connection:
    """Paths are relative to `/repos/OWNER/NAME`."""

    def __init__(self, api: Api, credentials: Credentials) -> None:
        self._api = api
        self._cache = AnswerCache()
        self._new_names: dict[str, str] = {}
        self.credentials = credentials

    def current_name(self, repository: str) -> str:
        """Ask what the repository is called now. Later requests use that name, and need no redirect."""
        name = self.send("GET", repository, "").read(payloads.Repository).full_name
        self._new_names[repository_name(repository)] = name
        return name

    def pages(
        self, repository: str, path: str, query: Mapping[str, str], shape: type[RootModel[list[Item]]]
    ) -> Iterator[Item]:
        # Pages are counted rather than followed: behind a proxy, the links name another host.
        for page in itertools.count(1):
            answer = self.send("GET", repository, path, query={**query, "per_page": _PAGE_SIZE, "page": page})
            items = answer.read(shape).root
            yield from items
            # A full page can be unchanged although a new one follows it.
            if not items or not (answer.has_next_page or (answer.cached and len(items) == _PAGE_SIZE)):
                return

    def send(
        self,
        verb: str,
        repository: str,
        path: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, object] | None = None,
    ) -> ApiResponse:
        name = repository_name(repository)
        # The repository itself is asked for by the given name, which shows where that leads now.
        new_name = self._new_names.get(name, name) if path else name
        answer = self._send(verb, name, f"/repos/{new_name}{path}", query, body)
        if answer.status == 404 and new_name != name:
            # The new name is only a shortcut. The redirect from the given one decides.
            answer = self._send(verb, name, f"/repos/{name}{path}", query, body)
        return answer

    def _send(
        self,
        verb: str,
        name: str,
        path: str,
        query: Mapping[str, str | int] | None,
        body: Mapping[str, object] | None,
    ) -> ApiResponse:
        url = f"{path}?{urlencode(query or {})}"
        earlier = self._cache.get(url) if verb == "GET" else None
        etag = earlier.headers["etag"] if earlier else None
        for _ in range(2):
            access = self.credentials.access(name)
            answer = self._api.send(
                verb, path, token=access.token, quota=access.quota, query=query, body=body, etag=etag
            )
            # A token from before a transfer or a new permission is refused until it is replaced.
            stale = answer.status in (401, 403, 404) and answer.wait is None
            # A request that got a 401 had no effect, so sending it again doubles nothing.
            if not (stale and self.credentials.discard(name, access.token) and answer.status == 401):
                break
        if earlier and answer.status == 304:
            answer = replace(earlier, cached=True)
        if verb == "GET" and answer.status == 200 and "etag" in answer.headers:
            self._cache.put(url, answer)
        return answer


def repository_name(repository: str) -> str:
    if not re.fullmatch(payloads.REPOSITORY_NAME, repository) or repository.endswith(("/.", "/..")):
        raise ForgeError(f"{repository!r} is not a repository's owner/name", permanent=True)
    return repository.lower()
