"""Authenticates a request by the account's token, the App's JWT, or an installation's token."""

import base64
import functools
import secrets
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fakes.github.server import Refusal

# For each operation, an App or a fine-grained token needs one of these permissions. Commit comments are
# left out, since versions of GitHub's documentation disagree about them.
_NEEDS = {
    "git": ("read", "contents"),
    "git/list-matching-refs": ("read", "contents"),
    "repos/get-branch": ("read", "contents"),
    "repos/get-content": ("read", "contents"),
    "repos/get": ("read", "metadata"),
    "pulls/get": ("read", "pull_requests"),
    "pulls/list": ("read", "pull_requests"),
    "pulls/list-reviews": ("read", "pull_requests"),
    "pulls/list-review-comments": ("read", "pull_requests"),
    "repos/list-commit-statuses-for-ref": ("read", "statuses"),
    "issues/delete-comment": ("write", "issues", "pull_requests"),
    "issues/list-comments": ("read", "issues", "pull_requests"),
    "issues/list-comments-for-repo": ("read", "issues", "pull_requests"),
    "issues/create-comment": ("write", "issues", "pull_requests"),
    "issues/update-comment": ("write", "issues", "pull_requests"),
    "repos/create-commit-status": ("write", "statuses"),
    "checks/create": ("write", "checks"),
    "checks/update": ("write", "checks"),
    "checks/list-for-ref": ("read", "checks"),
}


@functools.cache
def _private_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_key():
    return (
        _private_key()
        .private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        .decode()
    )


@dataclass(frozen=True, kw_only=True)
class Caller:
    login: str
    # An installation's token is limited to these repositories, and expires.
    repositories: frozenset | None = None
    expires_at: datetime | None = None
    owner: str | None = None

    def sees(self, repo):
        return self.repositories is None or (repo in self.repositories and repo.owner == self.owner)


def issue_token(github, repositories):
    token = "ghs_" + secrets.token_hex(24)
    expires_at = github.now() + timedelta(hours=1)
    caller = Caller(
        login=github.app_login,
        repositories=frozenset(repositories),
        expires_at=expires_at,
        owner=repositories[0].owner,
    )
    github.installation_tokens[token] = caller
    return token, expires_at


def caller(github, request):
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if request.operation == "git" and scheme == "Basic":
        token = base64.b64decode(token).decode().partition(":")[2]
    elif request.operation == "git" or scheme.lower() not in ("token", "bearer"):
        raise Refusal(401, "Requires authentication", headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
    if token == github.token:
        return Caller(login=github.bot_login)
    found = github.installation_tokens.get(token)
    if found is None or found.expires_at <= github.now():
        raise Refusal(401, "Bad credentials")
    return found


def require_permission(github, caller, repo, operation):
    as_app = caller.repositories is not None
    granted = repo.app_rights["permissions"] if as_app else github.token_permissions
    if granted is not None and operation in _NEEDS:
        level, *names = _NEEDS[operation]
        if not any(granted.get(name) in (level, "write") for name in names):
            holder = "integration" if as_app else "personal access token"
            raise Refusal(403, f"Resource not accessible by {holder}")


def require_app(github, request):
    """Check the JWT against the real clock, which the client also uses to sign it."""
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    try:
        claims = jwt.decode(
            token,
            _private_key().public_key(),
            ["RS256"],
            issuer=github.app_id,
            options={"require": ["exp", "iat"]},
        )
    except jwt.InvalidTokenError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    if claims["exp"] > time.time() + 600:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
