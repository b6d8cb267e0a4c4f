"""Reads the bot's permissions, webhooks, required checks and merge queues, for `stagebot doctor`."""

import base64
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, Field

from bot.forges.base import ForgeError
from bot.forges.github import payloads
from bot.forges.github.mirror import try_fetching
from bot.forges.github.queue_branches import QUEUE_PREFIX, read_queue_branch
from bot.forges.github.repository_client import RepositoryClient, repository_name

# The permissions that an App or a fine-grained token needs.
PERMISSIONS = {
    "contents": "read",
    "issues": "write",
    "metadata": "read",
    "pull_requests": "write",
    "statuses": "write",
}
_LEVELS = ("read", "write", "admin")
_GIT_SECONDS = 15
# GitHub writes "any App" as null or as -1.
_AppId = Annotated[int | None, AfterValidator(lambda number: number if number and number > 0 else None)]


def missing_permissions(granted: dict[str, str]) -> dict[str, str]:
    """Return the needed permissions that `granted` lacks."""
    return {
        name: level
        for name, level in PERMISSIONS.items()
        if granted.get(name) not in _LEVELS[_LEVELS.index(level) :]
    }


@dataclass(frozen=True)
class Account:
    login: str
    # None unless it is a classic token.
    scopes: frozenset[str] | None


class RequiredCheck(BaseModel):
    context: str
    # The only App that may set it, or None for any. Rulesets call it `integration_id`.
    app_id: _AppId = Field(default=None, validation_alias=AliasChoices("app_id", "integration_id"))


class HookTarget(BaseModel):
    url: str = ""
    # GitHub shows asterisks if a secret is set.
    secret: str | None = Field(default=None, repr=False)


class Hook(BaseModel, populate_by_name=True):
    active: bool = True
    events: list[str]
    config: HookTarget
    # The HTTP status of the last delivery: None before the first, and 0 if it got no answer.
    last_status: int | None = Field(default=None, validation_alias=AliasPath("last_response", "code"))


class _Delivery(BaseModel):
    status_code: int


class _Checks(BaseModel):
    contexts: list[str] = []
    checks: list[RequiredCheck] = []


class _Branch(BaseModel):
    protected: bool
    required: _Checks | None = Field(None, validation_alias=AliasPath("protection", "required_status_checks"))


class _Rule(BaseModel):
    needs: list[RequiredCheck] = Field([], validation_alias=AliasPath("parameters", "required_status_checks"))


class MergeQueueRule(BaseModel):
    """Any rule of a branch, read for the fields that a merge queue's has."""

    type: str
    timeout_minutes: int = Field(
        60, validation_alias=AliasPath("parameters", "check_response_timeout_minutes")
    )
    strategy: str = Field("ALLGREEN", validation_alias=AliasPath("parameters", "grouping_strategy"))


class _Ref(BaseModel):
    ref: str


class _File(BaseModel):
    encoding: str
    content: str


class SetupReader:
    """Every method only reads, and raises `ForgeError` on failure."""

    def __init__(self, client: RepositoryClient) -> None:
        self._client = client
        self._credentials = client.credentials

    def account(self) -> Account:
        response = self._credentials.get("/user")
        login, scopes = response.read(payloads.User).login, response.headers.get("x-oauth-scopes")
        return Account(login, None if scopes is None else frozenset(scopes.replace(",", " ").split()))

    def app(self) -> payloads.App:
        return self._credentials.get("/app").read(payloads.App)

    def app_hook(self, app: payloads.App) -> Hook:
        target = self._credentials.get("/app/hook/config").read(HookTarget)
        deliveries = self._credentials.get("/app/hook/deliveries").read_list(_Delivery)
        last_status = deliveries[0].status_code if deliveries else None
        return Hook(events=app.events, config=target, last_status=last_status)

    def installation(self, repository: str) -> payloads.Installation:
        path = f"/repos/{repository_name(repository)}/installation"
        return self._credentials.get(path).read(payloads.Installation)

    def repository(self, repository: str) -> payloads.RepositoryDetails:
        return self._client.send("GET", repository, "").read(payloads.RepositoryDetails)

    def hooks(self, repository: str) -> list[Hook]:
        """List the repository's own webhooks. This needs admin permission."""
        return list(self._client.pages(repository, "/hooks", Hook))

    def try_reading(self, repository: str, *, login: str) -> None:
        """Send the read requests that commands and polls depend on."""
        for path in ("/pulls", "/issues/comments"):
            self._client.send("GET", repository, path, query={"per_page": 1}).read_list(object)
        self._client.send("GET", repository, f"/collaborators/{quote(login, safe='')}/permission").check()

    def try_fetching(self, details: payloads.RepositoryDetails) -> None:
        token = self._credentials.token_for(details.full_name).value
        try_fetching(details.clone_url, token=token, seconds=_GIT_SECONDS)

    def file(self, repository: str, path: str) -> bytes | None:
        """Return a file of the default branch, or None if it does not exist."""
        response = self._client.send("GET", repository, f"/contents/{quote(path)}")
        if response.status == 404:
            return None
        file = response.read(_File)
        if file.encoding != "base64":
            raise ForgeError(f"{path} is too large for GitHub's API to show")
        return base64.b64decode(file.content)

    def checks_by_protection(self, repository: str, branch: str) -> list[RequiredCheck]:
        found = self._client.send("GET", repository, f"/branches/{quote(branch, safe='')}").read(_Branch)
        required = found.required
        if required is None and found.protected:
            raise ForgeError(f"GitHub does not show how {branch} is protected")
        if required is None:
            return []
        # `contexts` is the older form of `checks`, and names no App.
        older = {name: RequiredCheck(context=name) for name in required.contexts}
        return list((older | {check.context: check for check in required.checks}).values())

    def checks_by_rulesets(self, repository: str, branch: str) -> list[RequiredCheck]:
        rules = self._client.pages(repository, f"/rules/branches/{quote(branch, safe='')}", _Rule)
        return [check for rule in rules for check in rule.needs]

    def merge_queue(self, repository: str, branch: str) -> MergeQueueRule | None:
        """Return the queue's rule. The API does not show one that the older branch protection holds."""
        rules = self._client.pages(repository, f"/rules/branches/{quote(branch, safe='')}", MergeQueueRule)
        return next((rule for rule in rules if rule.type == "merge_queue"), None)

    def branches_with_groups(self, repository: str) -> list[str]:
        """List the branches whose merge queue has entries now."""
        refs = self._client.send("GET", repository, f"/git/matching-refs/heads/{QUEUE_PREFIX}").read_list(
            _Ref
        )
        names = (read_queue_branch(ref.ref.removeprefix("refs/heads/")) for ref in refs)
        return sorted({name.base_branch for name in names if name})
