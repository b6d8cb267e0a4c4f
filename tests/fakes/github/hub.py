"""The fake's main class: accounts, repositories, and injected faults."""

import hashlib
import itertools
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

from tests.fakes.github import auth, check_runs, rest, rest_setup  # noqa: F401, since they add their routes
from tests.fakes.github.repository import Repository
from tests.fakes.github.server import LoopbackServer, Refusal, Response
from tests.fakes.github.webhooks import Hook, Webhooks


@dataclass(kw_only=True)
class Fault:
    """A response that replaces the normal one. None closes the connection without a response."""

    response: Response | None
    # The request takes effect first.
    after: bool = False
    # The request takes effect only when `land_late_writes` is called.
    late: bool = False
    method: str = "*"
    path: str = ""
    times: float = 1

    def matches(self, request):
        return self.times > 0 and self.method in ("*", request.method) and re.search(self.path, request.path)


class FakeGitHub(Webhooks):
    """Serves while it is entered. `prefix="/api/v3"` makes it GitHub Enterprise."""

    def __init__(self, root: Path, *, clock: Callable[[], datetime] = lambda: datetime.now(UTC), prefix=""):
        super().__init__()
        self.root = root.absolute()
        self.prefix = prefix
        self.token = "ghp_token_of_the_fake"
        self.bot_login = "ci-account"
        self.app_id = "4242"
        self.app_slug = "ci-app"
        self.app_login = f"{self.app_slug}[bot]"
        self.app_permissions = {
            "contents": "read",
            "issues": "write",
            "metadata": "read",
            "pull_requests": "write",
            "statuses": "write",
        }
        self.app_hook = Hook()
        # A classic token has scopes, and a fine-grained one has permissions instead.
        self.token_scopes = ["repo"]
        self.token_permissions = None
        # Clear it to revoke them.
        self.installation_tokens = {}
        self.repositories = {}
        # Every request so far, with its response.
        self.requests = []
        # Called with each request. It may return a `Fault`.
        self.mischief = lambda request: None
        self.lock = threading.RLock()
        self.next_id = itertools.count(1001).__next__
        self._clock = clock
        self._faults = []
        self._late_writes = []
        self._limit = None

    def __enter__(self):
        self._server = LoopbackServer(self._respond)
        self.url = self._server.url
        self.api_url = self.url + self.prefix
        return self

    def __exit__(self, *exception):
        self._server.stop()

    @property
    def app_key(self):
        return auth.app_key()

    def now(self):
        return self._clock().astimezone(UTC).replace(microsecond=0)

    def create_repository(self, full_name, files=None, *, source=None, private=False):
        """Start main with `files`, on top of the HEAD of the git repository `source` if there is one.

        Sends no webhook. A private repository is cloned over HTTP, with a token.
        """
        repo = Repository(self, full_name, private=private)
        tip = None
        if source is not None:
            repo.git.run("fetch", "--quiet", "--update-shallow", str(source), "HEAD")
            tip = repo.git.text("rev-parse", "FETCH_HEAD")
        if files or tip is None:
            tip = repo.git.commit(files or {}, tip)
        repo.git.set_ref("refs/heads/main", tip)
        self.repositories[full_name.lower()] = repo
        return repo

    def find_repository(self, name):
        """Find it by its name, its id or a former name."""
        others = (
            r for r in self.repositories.values() if name == str(r.id) or name.lower() in r.former_names
        )
        return self.repositories.get(name.lower()) or next(others, None)

    def fail(self, method, path, *, status=502, times=1, after=False, late=False, body=None, headers=None):
        """Fail the next requests with this method (or `*`) in whose path the regular expression is found.

        With `after`, they take effect first, and with `late` at `land_late_writes`. With `status=None`, the
        connection ends without an answer.
        """
        response = status and Response(
            status, {"message": "Server Error"} if body is None else body, headers or {}
        )
        self._faults.append(
            Fault(method=method, path=path, response=response, times=times, after=after, late=late)
        )

    def land_late_writes(self, *, older_than=timedelta(0)):
        with self.lock:
            while self._late_writes and self._late_writes[0][0] + older_than <= self.now():
                self._attempt(*self._late_writes.pop(0)[1:])

    def limit_rate(self, kind, *, seconds=60, status=403, retry_after=True, owner=None):
        """Refuse API requests for `seconds` of the clock, by the `primary` or the `secondary` limit.

        With `owner`, only the App's installation on that account is limited.
        """
        until = self.now() + timedelta(seconds=seconds)

        def check(request):
            if owner is not None and not request.path.startswith(f"{self.prefix}/repos/{owner}/"):
                return
            left = int((until - self.now()).total_seconds())
            if left > 0 and kind == "primary":
                headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(until.timestamp())}
                raise Refusal(status, "API rate limit exceeded", headers=headers)
            if left > 0:
                headers = {"Retry-After": left} if retry_after else {}
                raise Refusal(status, "You have exceeded a secondary rate limit", headers=headers)

        self._limit = check

    def recover(self):
        """End all failures and limits."""
        self._faults.clear()
        self._limit = None

    def _respond(self, request):
        with self.lock:
            carry_out = rest.resolve(self, request)
            fault = next((fault for fault in self._faults if fault.matches(request)), None)
            fault = fault or self.mischief(request)
            if fault is None or fault.after:
                request.response = self._attempt(request, carry_out)
            if fault is not None:
                fault.times -= 1
                if fault.late:
                    self._late_writes.append((self.now(), request, carry_out))
                request.response = fault.response
            self.requests.append(request)
            return request.response

    def _attempt(self, request, carry_out):
        try:
            if self._limit and request.operation != "git":
                self._limit(request)
            response = carry_out()
        except Refusal as refusal:
            response = refusal.response
        if request.method == "GET" and request.operation != "git" and response.status == 200:
            response = _conditional(request, response)
        usual = {
            "Date": format_datetime(self.now(), usegmt=True),
            "x-ratelimit-limit": 5000,
            "x-ratelimit-remaining": 4999,
            "x-ratelimit-reset": int(self.now().timestamp()) + 3600,
        }
        response.headers = usual | response.headers
        return response


def _conditional(request, response):
    """The ETag covers the body alone, so a page keeps it when only its links change."""
    etag = f'W/"{hashlib.sha256(json.dumps(response.body).encode()).hexdigest()}"'
    if request.headers.get("if-none-match") == etag:
        return Response(304, headers={"ETag": etag})
    return Response(200, response.body, response.headers | {"ETag": etag})
