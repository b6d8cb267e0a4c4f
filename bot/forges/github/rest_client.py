"""Sends single requests to GitHub's REST API, and handles redirects, time-outs and rate limits."""

import json
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from github import Github
from github.Requester import Requester
from pydantic import BaseModel, RootModel, ValidationError
from requests.adapters import Retry

from bot.forges.base import ForgeError
from bot.forges.github.payloads import first_problem

API_VERSION = "2022-11-28"

_TIMEOUT_SECONDS = 15
# A renamed repository answers a write with 307. PyGithub itself follows only 301.
_REDIRECTS = (302, 307, 308)
_MAX_REDIRECTS = 3
# GitHub's documented wait for a rate limit that gives no reset time.
_DEFAULT_WAIT_SECONDS = 60.0
# Limits are counted by the hour, so a longer wait can only be a wrong header.
_LONGEST_WAIT_SECONDS = 3600.0
_RATE_LIMIT_WORDS = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)

Model = TypeVar("Model", bound=BaseModel)
Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class ApiResponse:
    request: str
    status: int
    # Names are in lower case.
    headers: Mapping[str, str]
    text: str
    # GitHub answered 304, and this response comes from the cache.
    cached: bool = False

    @property
    def has_next_page(self) -> bool:
        return 'rel="next"' in self.headers.get("link", "")

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait if this response is a rate limit, else None."""
        if 200 <= self.status < 300:
            return None
        try:
            if "retry-after" in self.headers:
                seconds = int(self.headers["retry-after"])
            elif self.status in (403, 429) and self.headers.get("x-ratelimit-remaining") == "0":
                seconds = int(self.headers["x-ratelimit-reset"]) - self._sent_at()
            else:
                limited = self.status == 429 or _RATE_LIMIT_WORDS.search(self.reason)
                return _DEFAULT_WAIT_SECONDS if limited else None
        except (KeyError, ValueError):
            return _DEFAULT_WAIT_SECONDS
        return float(min(max(seconds, 1), _LONGEST_WAIT_SECONDS))

    def check(self) -> None:
        """Raise `ForgeError` unless the request succeeded."""
        if 200 <= self.status < 300:
            return
        raise ForgeError(
            f"GitHub answered {self.status} to {self.request}" + (f": {self.reason}" if self.reason else ""),
            status=self.status,
            permanent=self.status == 410,
            retry_after=self.retry_after,
            timed_out=self.status == 504,
        )

    def read(self, model: type[Model]) -> Model:
        """Raise `ForgeError` unless the request succeeded, then parse the body as `model`."""
        self.check()
        try:
            return model.model_validate_json(self.text)
        except ValidationError as error:
            problem = first_problem(error)
            raise ForgeError(f"GitHub's answer to {self.request} cannot be read: {problem}") from None

    def read_list(self, model: type[Item]) -> list[Item]:
        return self.read(RootModel[list[model]]).root  # type: ignore[valid-type]

    @property
    def reason(self) -> str:
        # Only GitHub's own fields are quoted: a proxy's error page may repeat the request's headers.
        try:
            body = json.loads(self.text)
            details = [
                item.get("message") if isinstance(item, dict) else item for item in body.get("errors", [])
            ]
            return "; ".join(str(part) for part in [body.get("message"), *details] if part)[:300]
        except (ValueError, AttributeError, TypeError, RecursionError):
            return ""

    def _sent_at(self) -> int:
        # The reset time is by GitHub's clock, from which ours may differ.
        with suppress(KeyError, ValueError):
            return int(parsedate_to_datetime(self.headers["date"]).timestamp())
        return int(time.time())


class RestClient:
    """Thread-safe. It never sleeps, and repeats a request only to follow a redirect.

    After a rate limit, requests on that quota fail without being sent until the wait is over, since GitHub
    bans clients that keep sending. An account, an App and each installation of an App have separate quotas.
    """

    def __init__(self, url: str, *, clock: Callable[[], float]) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ValueError(
                "GitHub's API URL must be like https://HOST/api/v3, with no user or password in it"
            )
        self._url = url.rstrip("/")
        self._local = threading.local()
        self._clock = clock
        self._blocked_until: dict[str, float] = {}
        # At the debug level PyGithub logs headers and answers, tokens included.
        logging.getLogger("github.Requester").setLevel(logging.WARNING)

    def send(
        self,
        verb: str,
        path: str,
        *,
        token: str,
        quota: str,
        query: Mapping[str, str | int] | None = None,
        body: Mapping[str, object] | None = None,
        etag: str | None = None,
    ) -> ApiResponse:
        """Return GitHub's response, whatever its status. Raise `ForgeError` only if there is none."""
        request = f"{verb} {path}"
        if (left := self._blocked_until.get(quota, -math.inf) - self._clock()) > 0:
            raise ForgeError(f"GitHub's rate limit holds {request} back for {left:.0f} s", retry_after=left)
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": API_VERSION,
            **({"If-None-Match": etag} if etag else {}),
        }
        try:
            for _ in range(1 + _MAX_REDIRECTS):
                status, response_headers, text = self._requester().requestJson(
                    verb, path, dict(query or {}), headers, body
                )
                path = urljoin(self._url, response_headers.get("location", ""))
                if status not in _REDIRECTS or not self._is_in_api(path):
                    break
        except (requests.RequestException, RuntimeError, ValueError) as error:
            # PyGithub raises the last two for a redirect that it refuses and a header that it cannot read.
            cause = f"{type(error).__name__}: {error}".replace(token, "***")
            timed_out = isinstance(error, requests.ReadTimeout)
            raise ForgeError(f"GitHub gave no answer to {request}: {cause}", timed_out=timed_out) from None
        response = ApiResponse(request=request, status=status, headers=response_headers, text=text)
        if (wait := response.retry_after) is not None:
            self._blocked_until[quota] = max(self._blocked_until.get(quota, -math.inf), self._clock() + wait)
        return response

    def _is_in_api(self, url: str) -> bool:
        # The port is not compared: it can differ behind a proxy, and PyGithub uses only the path.
        ours, other = urlsplit(self._url), urlsplit(url)
        return other.hostname == ours.hostname and other.path.startswith(f"{ours.path}/")

    def _requester(self) -> Requester:
        # PyGithub keeps the pending request on its connection, so threads that share one swap their requests.
        if not hasattr(self._local, "client"):
            self._local.client = Github(
                base_url=self._url,
                timeout=_TIMEOUT_SECONDS,
                user_agent="stagebot",
                # By default PyGithub retries POSTs, which would duplicate comments. It also repeats a GET
                # forever while the status is 202, unless 202 counts as a failure.
                retry=Retry(total=0, read=False, status_forcelist=[202]),
                seconds_between_requests=None,
                seconds_between_writes=None,
                lazy=True,
            )
        client: Github = self._local.client
        return client.requester
