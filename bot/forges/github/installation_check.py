"""How GitHub is set up for the bot. It only reads, and fails with `ForgeError`."""

import base64
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, Field, RootModel

from bot.forges.base import ForgeError
from bot.forges.github import payloads
from bot.forges.github.connection import Connection, repository_name
from bot.forges.github.mirror import try_fetching

# What the forge's requests and the webhook's events need of an App or a fine-grained token.
PERMISSIONS = {
    "contents": "read",
    "issues": "write",
    "metadata": "read",
    "pull_requests": "write",
    "statuses": "write",
}
_LEVELS = ("read", "write", "admin")
_GIT_SECONDS = 15


def lacking(granted: dict[str, str]) -> dict[str, str]:
    """Give the permissions that are needed and not among those granted."""
    return {
        name: level
        for name, level in PERMISSIONS.items()
        if granted.get(name) not in _LEVELS[_LEVELS.index(level) :]
    }


@dataclass(frozen=True)
class Account:
    login: str
    # Only a classic token tells them.
    scopes: frozenset[str] | None


@dataclass(frozen=True)
class RequiredCheck:
    context: str
    # The only App that may set it, if the branch names one.
    app_id: int | None


class HookTarget(BaseModel):
    url: str = ""
    # Asterisks, where there is one.
    secret: str | None = Field(default=None, repr=False)


class _LastResponse(BaseModel):
    code: int | None = None


class Hook(BaseModel):
    active: bool = True
    events: list[str]
    config: HookTarget
    # Its code is None before the first delivery, and 0 for one that got no answer.
    last_response: _LastResponse


class _Delivery(BaseModel):
    status_code: int


class _Check(BaseModel):
    context: str
    app_id: int | None = None


class _Checks(BaseModel):
    contexts: list[str] = []
    checks: list[_Check] = []


class _Protection(BaseModel):
    required_status_checks: _Checks | None = None


class _Branch(BaseModel):
    protected: bool
    protection: _Protection = _Protection()


class _RuleCheck(BaseModel):
    context: str
    integration_id: int | None = None


class _RuleParameters(BaseModel):
    required_status_checks: list[_RuleCheck] = []


class _Rule(BaseModel):
    parameters: _RuleParameters = _RuleParameters()


class _File(BaseModel):
    encoding: str
    content: str


class InstallationCheck:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._credentials = connection.credentials

    def account(self) -> Account:
        answer = self._credentials.get("/user")
        login, scopes = answer.read(payloads.User).login, answer.headers.get("x-oauth-scopes")
        return Account(login, None if scopes is None else frozenset(scopes.replace(",", " ").split()))

    def app(self) -> payloads.App:
        return self._credentials.get("/app").read(payloads.App)

    def app_hook(self, app: payloads.App) -> Hook:
        target = self._credentials.get("/app/hook/config").read(HookTarget)
        newest = self._credentials.get("/app/hook/deliveries").read(RootModel[list[_Delivery]]).root[:1]
        last = _LastResponse(code=newest[0].status_code if newest else None)
        return Hook(events=app.events, config=target, last_response=last)

    def installation(self, repository: str) -> payloads.Installation:
        path = f"/repos/{repository_name(repository)}/installation"
        return self._credentials.get(path).read(payloads.Installation)

    def repository(self, repository: str) -> payloads.RepositoryDetails:
        return self._connection.send("GET", repository, "").read(payloads.RepositoryDetails)

    def hooks(self, repository: str) -> list[Hook]:
        """List the repository's own webhooks, which only its administrators may."""
        return list(self._connection.pages(repository, "/hooks", {}, RootModel[list[Hook]]))

    def try_reading(self, repository: str, *, login: str) -> None:
        """Ask for what each command and each poll ask for."""
        for path in ("/pulls", "/issues/comments"):
            self._connection.send("GET", repository, path, query={"per_page": 1}).read(RootModel[list[Any]])
        self._connection.send("GET", repository, f"/collaborators/{quote(login, safe='')}/permission").check()

    def try_fetching(self, details: payloads.RepositoryDetails) -> None:
        token = self._credentials.access(details.full_name).token
        try_fetching(details.clone_url, token=token, seconds=_GIT_SECONDS)

    def file(self, repository: str, path: str) -> bytes | None:
        """Give a file of the default branch, or None where there is none."""
        answer = self._connection.send("GET", repository, f"/contents/{quote(path)}")
        if answer.status == 404:
            return None
        file = answer.read(_File)
        if file.encoding != "base64":
            raise ForgeError(f"{path} is too large for GitHub's API to show")
        return base64.b64decode(file.content)

    def checks_by_protection(self, repository: str, branch: str) -> list[RequiredCheck]:
        found = self._connection.send("GET", repository, f"/branches/{quote(branch, safe='')}").read(_Branch)
        required = found.protection.required_status_checks
        if required is None and found.protected:
            raise ForgeError(f"GitHub does not show how {branch} is protected")
        if required is None:
            return []
        apps = {check.context: check.app_id for check in required.checks}
        return [
            RequiredCheck(name, _app(apps.get(name))) for name in dict.fromkeys([*required.contexts, *apps])
        ]

    def checks_by_rulesets(self, repository: str, branch: str) -> list[RequiredCheck]:
        path = f"/rules/branches/{quote(branch, safe='')}"
        return [
            RequiredCheck(check.context, _app(check.integration_id))
            for rule in self._connection.pages(repository, path, {}, RootModel[list[_Rule]])
            for check in rule.parameters.required_status_checks
        ]


def _app(number: int | None) -> int | None:
    # -1 stands for any source.
    return number if number and number > 0 else None
