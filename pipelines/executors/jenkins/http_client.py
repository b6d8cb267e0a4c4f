"""The HTTP client for one Jenkins job.

It uses only jenkinsapi's requester, which adds the login and the CSRF crumb. The library's job and build
objects cost several requests each, alter strings, and hide HTTP statuses.
"""

import contextlib
import io
import json
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any
from urllib.parse import quote, urlsplit

import requests
from jenkinsapi.custom_exceptions import JenkinsAPIException
from jenkinsapi.jenkins import Jenkins

from pipelines.executors.base import ExecutorError

_SILENCE_SECONDS = 30
_MAX_JSON_BYTES = 256 * 2**20
_CHUNK_BYTES = 2**16
# A download slower than 16 KiB/s counts as stalled.
_MIN_BYTES_A_SECOND = 2**14
_ADVICE = {
    401: "check the user and the token",
    403: "check the user's permissions",
    409: "the job is disabled",
    413: "raise the proxy's limit on the size of a request",
}


class JenkinsError(ExecutorError):
    """A request failed. `status` is None without a response. One that `timed_out` may still take effect."""

    def __init__(self, message: str, *, status: int | None = None, timed_out: bool = False):
        super().__init__(message)
        self.status = status
        self.timed_out = timed_out or status == 504


class JenkinsClient:
    """Thread-safe. Paths are relative to Jenkins's root URL, and `self.job` is the job's path."""

    def __init__(self, *, url: str, user: str, token: str, job: str):
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("Jenkins's URL must look like https://host/ or https://host/jenkins/")
        if "@" in parts.netloc:
            raise ValueError("Jenkins's URL must not hold a login")
        if not user.strip() or not token.strip():
            raise ValueError("Jenkins needs both a user and a token")
        self.names = job.strip().strip("/").split("/")
        if {"", ".", ".."} & set(self.names):
            raise ValueError(f"{job!r} is not a Jenkins job's name, such as stagebot or folder/stagebot")
        self.url = url.strip().rstrip("/")
        self.job = item_path(self.names)
        self._login = (user.strip(), token.strip())
        self._threads = threading.local()

    def read(self, path: str, tree: str) -> dict[str, Any]:
        """Return the object at `path`, with only the fields that `tree` selects."""
        body = io.BytesIO()
        with self.get(f"{path}api/json", {"tree": tree}) as response:
            copy_body(response, body, limit=_MAX_JSON_BYTES)
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(body.getvalue()), dict):
                return value
        raise JenkinsError(f"Jenkins's answer about /{path} is not the JSON of its API")

    @contextlib.contextmanager
    def get(
        self, path: str, query: Mapping[str, str] | None = None, *, follow: bool = False
    ) -> Iterator[requests.Response]:
        """Yield a 200 response whose body is still to be read."""
        url = f"{self.url}/{path}"
        with (
            self._failures(f"GET /{path}") as requester,
            requester.get_url(url, dict(query or {}), allow_redirects=follow, stream=True) as response,
        ):
            self._require(response, (200,), f"GET /{path}")
            yield response

    def post(
        self,
        path: str,
        query: Mapping[str, str] | None = None,
        *,
        form: Mapping[str, str] | None = None,
        xml: str | None = None,
        expect: Collection[int],
    ) -> str:
        """Send a request without retries, and return the response's Location header."""
        headers = {"Content-Type": "application/xml; charset=utf-8"} if xml else None
        body = xml.encode() if xml else form
        with self._failures(f"POST /{path}") as requester:
            response = requester.post_url(
                f"{self.url}/{path}", dict(query or {}), body, headers=headers, allow_redirects=False
            )
            self._require(response, expect, f"POST /{path}")
        return str(response.headers.get("Location", ""))

    @contextlib.contextmanager
    def _failures(self, request: str) -> Iterator[Any]:
        if getattr(self._threads, "requester", None) is None:
            jenkins = Jenkins(self.url, *self._login, lazy=True, timeout=_SILENCE_SECONDS)
            self._threads.requester = jenkins.requester
        try:
            yield self._threads.requester
        except requests.RequestException as error:
            timed_out = isinstance(error, requests.ReadTimeout)
            message = f"Jenkins at {self.url} did not answer {request}: {type(error).__name__}"
            raise JenkinsError(message, timed_out=timed_out) from error
        # jenkinsapi calls eval on the crumb response, and puts a whole error page in its message.
        except (JenkinsAPIException, RuntimeError, SyntaxError, ValueError, KeyError, TypeError) as error:
            raise JenkinsError(f"Jenkins gave no usable answer to {request}") from error

    def _require(self, response: requests.Response, expect: Collection[int], request: str) -> None:
        status = response.status_code
        if status == 403:
            # Start afresh: a requester that once found no crumb issuer never asks for a crumb again.
            self._threads.requester = None
        if status not in expect:
            advice = f": {_ADVICE[status]}" if status in _ADVICE else ""
            raise JenkinsError(f"Jenkins answered {status} to {request}{advice}", status=status)


def item_path(names: Collection[str]) -> str:
    return "".join(f"job/{quote(name, safe='')}/" for name in names)


def copy_body(response: requests.Response, file: IO[bytes], *, limit: int) -> bool:
    """Copy at most `limit` bytes, and return whether that was the whole body."""
    began, size = time.monotonic(), 0
    for chunk in response.iter_content(_CHUNK_BYTES):
        file.write(chunk[: limit - size])
        size += len(chunk)
        if size > limit:
            return False
        if time.monotonic() - began > _SILENCE_SECONDS + size / _MIN_BYTES_A_SECOND:
            raise JenkinsError("Jenkins's answer has stalled")
    return True
