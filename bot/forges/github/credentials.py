"""The two ways to authenticate with GitHub: an account's token, or an App's private key."""

import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from github import Auth
from pydantic import BaseModel, Field

from bot.forges.github import payloads
from bot.forges.github.rest_client import ApiResponse, RestClient

# Renew a token this long before it expires, so that a git fetch has time to authenticate with it.
_RENEWAL_MARGIN = timedelta(minutes=5)


@dataclass(frozen=True, kw_only=True)
class RepositoryToken:
    value: str = field(repr=False)
    # Whose rate limit the token's requests count against.
    quota: str
    writes_checks: bool = False


class AccountToken:
    def __init__(self, rest: RestClient, token: str) -> None:
        self._rest = rest
        # A token that was read from a file ends in a line break.
        self._token = token.strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise ValueError("the GitHub token is blank, or holds a blank or a character that is not ASCII")

    def login(self) -> str:
        return self.get("/user").read(payloads.User).login

    def get(self, path: str) -> ApiResponse:
        return self._rest.send("GET", path, token=self._token, quota="account")

    def token_for(self, repository: str) -> RepositoryToken:
        return RepositoryToken(value=self._token, quota="account")

    def discard(self, repository: str, token: str) -> bool:
        return False


class _InstallationToken(BaseModel):
    token: str = Field(repr=False)
    expires_at: payloads.Time


class AppKey:
    """Caches an installation token for each repository, limited to that repository.

    PyGithub's own cache does not fit: it renews tokens without a lock, and not after a 401.
    """

    def __init__(self, rest: RestClient, app_id: str, key: str) -> None:
        self._rest = rest
        # Environment files often hold a key on one line, with its line breaks escaped.
        self._app = Auth.AppAuth(app_id.strip() or app_id, key.replace("\\n", "\n"))
        try:
            self._app.create_jwt()
        except Exception:
            # The signing libraries raise several unrelated types, and their messages may quote the key.
            raise ValueError(
                "the GitHub App's key is not an unencrypted RSA private key in PEM form"
            ) from None
        self._tokens: dict[str, tuple[RepositoryToken, datetime]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def login(self) -> str:
        return self.get("/app").read(payloads.App).slug + "[bot]"

    def get(self, path: str) -> ApiResponse:
        """Send a GET as the App itself, not with a repository's token."""
        return self._rest.send("GET", path, token=self._app.create_jwt(), quota="app")

    def token_for(self, repository: str) -> RepositoryToken:
        with self._locks[repository]:
            cached = self._tokens.get(repository)
            if cached is None or cached[1] - _RENEWAL_MARGIN < datetime.now(UTC):
                cached = self._tokens[repository] = self._create_token(repository)
            return cached[0]

    def discard(self, repository: str, token: str) -> bool:
        """Forget a token that GitHub refused. Return whether a new one can be created."""
        with self._locks[repository]:
            # Another thread may have replaced it already.
            if repository in self._tokens and self._tokens[repository][0].value == token:
                del self._tokens[repository]
        return True

    def _create_token(self, repository: str) -> tuple[RepositoryToken, datetime]:
        # Not cached, because transferring the repository or reinstalling the App changes the id.
        installation = self.get(f"/repos/{repository}/installation").read(payloads.Installation)
        path, quota = f"/app/installations/{installation.id}/access_tokens", f"installation {installation.id}"

        def create(**scope: object) -> ApiResponse:
            return self._rest.send("POST", path, token=self._app.create_jwt(), quota=quota, body=scope)

        response = create(repositories=[repository.partition("/")[2]])
        if response.status == 422:
            # The repository was renamed. Look up its id by the old name, with a metadata-only token.
            lookup_token = create(permissions={"metadata": "read"}).read(_InstallationToken).token
            found = self._rest.send("GET", f"/repos/{repository}", token=lookup_token, quota=quota)
            response = create(repository_ids=[found.read(payloads.WithId).id])
        created = response.read(_InstallationToken)
        writes_checks = installation.permissions.get("checks") == "write"
        return RepositoryToken(
            value=created.token, quota=quota, writes_checks=writes_checks
        ), created.expires_at


Credentials = AccountToken | AppKey


def choose_credentials(
    rest: RestClient, *, token: str | None, app_id: str | None, app_key: str | None
) -> Credentials:
    """Raise `ValueError` unless either a token, or an App's id and key, is given. No request is sent."""
    if token and (app_id or app_key):
        raise ValueError("give either a GitHub token or an App's id and key, not both")
    if token:
        return AccountToken(rest, token)
    if app_id and app_key:
        return AppKey(rest, app_id, app_key)
    raise ValueError("GitHub needs a token, or both an App's id and its private key")
