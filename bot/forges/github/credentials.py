"""The two ways to be known to GitHub: an account's token, or an App's key."""

import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Protocol

from github import Auth
from pydantic import BaseModel, Field

from bot.forges.github import payloads
from bot.forges.github.api import Api, ApiResponse

# Long enough for a fetch that starts with the token to get past its authentication.
_RENEWAL_MARGIN = timedelta(minutes=5)


@dataclass(frozen=True, kw_only=True)
class Access:
    token: str = field(repr=False)
    # Whose rate limit the token's requests count against.
    quota: str


class Credentials(Protocol):
    def login(self) -> str: ...

    def get(self, path: str) -> ApiResponse:
        """Ask as the account or the App itself, which is not the same as within a repository."""

    def access(self, repository: str) -> Access: ...

    def discard(self, repository: str, token: str) -> bool:
        """Forget a token that GitHub refused, and say whether another can be had."""


def choose_credentials(
    api: Api, *, token: str | None, app_id: str | None, app_key: str | None
) -> Credentials:
    """Raise `ValueError` unless exactly one way is given in full. Makes no request."""
    if token and (app_id or app_key):
        raise ValueError("give either a GitHub token or an App's id and key, not both")
    if token:
        return AccountToken(api, token)
    if app_id and app_key:
        return AppKey(api, app_id, app_key)
    raise ValueError("GitHub needs a token, or both an App's id and its private key")


class AccountToken:
    def __init__(self, api: Api, token: str) -> None:
        self._api = api
        # A token that was read from a file ends in a line break.
        self._token = token.strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise ValueError("the GitHub token is blank, or holds a blank or a character that is not ASCII")

    def login(self) -> str:
        return self.get("/user").read(payloads.User).login

    def get(self, path: str) -> ApiResponse:
        return self._api.send("GET", path, token=self._token, quota="account")

    def access(self, repository: str) -> Access:
        return Access(token=self._token, quota="account")

    def discard(self, repository: str, token: str) -> bool:
        return False


class _InstallationToken(BaseModel):
    token: str = Field(repr=False)
    expires_at: payloads.Time


class _RepositoryId(BaseModel):
    id: payloads.Id


class AppKey:
    """Keeps a token for each repository, valid there alone.

    PyGithub's own installation tokens are renewed without a lock, and not after a 401.
    """

    def __init__(self, api: Api, app_id: str, key: str) -> None:
        self._api = api
        # Environment files often hold a key on one line, with its line breaks escaped.
        self._app = Auth.AppAuth(app_id.strip() or app_id, key.replace("\\n", "\n"))
        try:
            self._app.create_jwt()
        except Exception:
            # The signing libraries raise several unrelated types, and their messages may quote the key.
            raise ValueError(
                "the GitHub App's key is not an unencrypted RSA private key in PEM form"
            ) from None
        self._tokens: dict[str, tuple[Access, datetime]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def login(self) -> str:
        return self.get("/app").read(payloads.App).slug + "[bot]"

    def get(self, path: str) -> ApiResponse:
        return self._api.send("GET", path, token=self._app.create_jwt(), quota="app")

    def access(self, repository: str) -> Access:
        with self._locks[repository]:
            held = self._tokens.get(repository)
            if held is None or held[1] - _RENEWAL_MARGIN < datetime.now(UTC):
                held = self._tokens[repository] = self._create_token(repository)
            return held[0]

    def discard(self, repository: str, token: str) -> bool:
        with self._locks[repository]:
            # Another thread may have replaced it already.
            if repository in self._tokens and self._tokens[repository][0].token == token:
                del self._tokens[repository]
        return True

    def _create_token(self, repository: str) -> tuple[Access, datetime]:
        # Asked each time, because a transfer or installing the App again changes the id.
        installation = self.get(f"/repos/{repository}/installation").read(payloads.Installation)
        path, quota = f"/app/installations/{installation.id}/access_tokens", f"installation {installation.id}"

        def create(**scope: object) -> ApiResponse:
            return self._api.send("POST", path, token=self._app.create_jwt(), quota=quota, body=scope)

        answer = create(repositories=[repository.partition("/")[2]])
        if answer.status == 422:
            # It has been renamed. A token that can only read metadata finds its id by the old name.
            finder = create(permissions={"metadata": "read"}).read(_InstallationToken).token
            found = self._api.send("GET", f"/repos/{repository}", token=finder, quota=quota)
            answer = create(repository_ids=[found.read(_RepositoryId).id])
        created = answer.read(_InstallationToken)
        return Access(token=created.token, quota=quota), created.expires_at
