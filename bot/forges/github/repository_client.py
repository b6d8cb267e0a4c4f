"""Sends requests about a repository, and handles its token, renames, pagination and ETags."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlencode

from bot.forges.base import ForgeError
from bot.forges.github import payloads
from bot.forges.github.credentials import Credentials
from bot.forges.github.etag_cache import EtagCache
from bot.forges.github.rest_client import ApiResponse, RestClient

_PAGE_SIZE = 100

Item = TypeVar("Item")


class RepositoryClient:
    """Paths are relative to `/repos/OWNER/NAME`."""

    def __init__(self, rest: RestClient, credentials: Credentials) -> None:
        self._rest = rest
        self._cache = EtagCache()
        self._new_names: dict[str, str] = {}
        self.credentials = credentials

    def current_name(self, repository: str) -> str:
        """Return the repository's current name. Later requests use it, which saves a redirect."""
        name = self.send("GET", repository, "").read(payloads.Repository).full_name
        self._new_names[repository_name(repository)] = name
        return name

    def pages(self, repository: str, path: str, model: type[Item], **query: str) -> Iterator[Item]:
        """Yield the items of every page."""
        # Use page numbers instead of the Link header's URLs, which name another host behind a proxy.
        for page in itertools.count(1):
            response = self.send(
                "GET", repository, path, query={**query, "per_page": _PAGE_SIZE, "page": page}
            )
            items = response.read_list(model)
            yield from items
            # A cached full page has an outdated Link header, so another page may follow it.
            if not items or not (response.has_next_page or (response.cached and len(items) == _PAGE_SIZE)):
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
        # Always request the repository itself by its configured name, to see where that redirects.
        new_name = self._new_names.get(name, name) if path else name
        response = self._send(verb, name, f"/repos/{new_name}{path}", query, body)
        if response.status == 404 and new_name != name:
            # The remembered name may be outdated. Fall back to the configured name and its redirect.
            response = self._send(verb, name, f"/repos/{name}{path}", query, body)
        return response

    def _send(
        self,
        verb: str,
        name: str,
        path: str,
        query: Mapping[str, str | int] | None,
        body: Mapping[str, object] | None,
    ) -> ApiResponse:
        url = f"{path}?{urlencode(query or {})}"
        cached = self._cache.get(url) if verb == "GET" else None
        etag = cached.headers["etag"] if cached else None
        for _ in range(2):
            token = self.credentials.token_for(name)
            response = self._rest.send(
                verb, path, token=token.value, quota=token.quota, query=query, body=body, etag=etag
            )
            # A token from before a transfer or a new permission is refused until it is replaced.
            stale = response.status in (401, 403, 404) and response.retry_after is None
            # Retry only a 401: that request had no effect, so it cannot happen twice.
            if not (stale and self.credentials.discard(name, token.value) and response.status == 401):
                break
        if cached and response.status == 304:
            response = replace(cached, cached=True)
        if verb == "GET" and response.status == 200 and "etag" in response.headers:
            self._cache.put(url, response)
        return response


def repository_name(repository: str) -> str:
    if not re.fullmatch(payloads.REPOSITORY_NAME, repository) or repository.endswith(("/.", "/..")):
        raise ForgeError(f"{repository!r} is not a repository's owner/name", permanent=True)
    return repository.lower()
