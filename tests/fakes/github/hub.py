"""The fake as a whole: its accounts, its repositories, and the faults that a test asks for."""

import itertools
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

from tests.fakes.github import auth, rest, rest_setup  # noqa: F401, since it adds its routes
from tests.fakes.github.repository import Repository
from tests.fakes.github.server import LoopbackServer, Refusal, Response
from tests.fakes.github.webhooks import Hook, Webhooks


@dataclass(kw_only=True)
class _Fault:
    method: str
    path: str
    response: Response | None
    times: float
    after: bool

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
        # Called with each request. It may give the status and `after` of a failure, as for `fail`.
        self.mischief = lambda request: None
        self.lock = threading.RLock()
        self.next_id = itertools.count(1001).__next__
        self._clock = clock
        self._faults = []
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

    def fail(self, method, path, *, status=502, times=1, after=False, body=None, headers=None):
        """Fail the next requests with this method (or `*`) in whose path the regular expression is found.

        With `after`, they take effect first. With `status=None`, the connection ends without an answer.
        """
        response = status and Response(
            status, {"message": "Server Error"} if body is None else body, headers or {}
        )
        self._faults.append(_Fault(method=method, path=path, response=response, times=times, after=after))

    def limit_rate(self, kind, *, seconds=60, status=403, retry_after=True):
        """Refuse API requests for `seconds` of the clock, by the `primary` or the `secondary` limit."""
        until = self.now() + timedelta(seconds=seconds)

        def check():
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
            if fault is None and (planned := self.mischief(request)):
                status, after = planned
                response = status and Response(status, {"message": "Server Error"})
                fault = _Fault(method="*", path="", response=response, times=1, after=after)
            if fault is None or fault.after:
                request.response = self._attempt(request, carry_out)
            if fault is not None:
                fault.times -= 1
                request.response = fault.response
            self.requests.append(request)
            return request.response

    def _attempt(self, request, carry_out):
        try:
            if self._limit and request.operation != "git":
                self._limit()
            response = carry_out()
        except Refusal as refusal:
            response = refusal.response
        usual = {
            "Date": format_datetime(self.now(), usegmt=True),
            "x-ratelimit-limit": 5000,
            "x-ratelimit-remaining": 4999,
            "x-ratelimit-reset": int(self.now().timestamp()) + 3600,
        }
        response.headers = usual | response.headers
        return response
