"""Models of the JSON that the bot reads from GitHub's webhooks and API responses."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, AliasPath, AwareDatetime, BaseModel, Field, ValidationError

from bot.forges.base import CommentEvent, RefusalReason

REPOSITORY_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}/[A-Za-z0-9_.-]{1,100}"
# Reviews, line comments and plain comments are numbered separately.
REVIEW_PREFIX, LINE_PREFIX = "review-", "line-"


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


def _without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Id = Annotated[int, Field(strict=True, gt=0, lt=2**63)]
Sha = Annotated[str, Field(pattern=r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$")]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=1024)]


class WithId(BaseModel):
    """Any object of which only the id is needed."""

    id: Id


class User(BaseModel):
    login: Name
    type: str = "User"


class App(BaseModel):
    id: Id
    slug: str
    # Each permission's level: `read`, `write` or `admin`.
    permissions: dict[str, str] = {}
    events: list[str] = []


class Installation(BaseModel):
    """An App's installation in one account, with the permissions and events that the account accepted."""

    id: Id
    permissions: dict[str, str] = {}
    events: list[str] = []
    suspended_at: Time | None = None


class Repository(BaseModel):
    # Lower-cased, since GitHub ignores case and two spellings must not count as two repositories.
    full_name: Annotated[str, Field(pattern=f"^{REPOSITORY_NAME}$"), AfterValidator(str.lower)]
    default_branch: Name = "main"


class RepositoryDetails(Repository):
    clone_url: Annotated[str, AfterValidator(_without_credentials)]
    private: bool = True
    archived: bool = False
    # Whether the account may write, if GitHub says. Its token may have fewer rights.
    can_push: bool | None = Field(default=None, validation_alias=AliasPath("permissions", "push"))


class PullRequestPayload(BaseModel):
    number: Id
    state: str = "open"
    # Listings have no `merged`.
    merged_at: Time | None = None
    user: User | None = None
    head: Sha = Field(validation_alias=AliasPath("head", "sha"))
    base_branch: Name = Field(validation_alias=AliasPath("base", "ref"))
    stack_base: Name | None = Field(default=None, validation_alias=AliasPath("stack", "base", "ref"))
    updated_at: Time


class Comment(BaseModel):
    id: Id
    body: str = ""
    user: User | None = None
    created_at: Time
    updated_at: Time | None = None
    html_url: str | None = None

    @property
    def edited(self) -> bool:
        return self.updated_at not in (None, self.created_at)

    def as_event(
        self, repository: str, number: str, *, prefix: str = "", objection: RefusalReason | None = None
    ) -> CommentEvent | None:
        """Return None if the author's account was deleted."""
        if self.user is None:
            return None
        return CommentEvent(
            repository=repository,
            number=number,
            comment_id=f"{prefix}{self.id}",
            author=self.user.login,
            body=self.body,
            created_at=self.created_at,
            url=self.html_url,
            from_app=self.user.type == "Bot",
            objection=objection,
        )


class Review(BaseModel):
    id: Id
    body: str | None = None
    user: User | None = None
    # None while it is a draft.
    submitted_at: Time | None = None
    commit_id: Sha | None = None
    html_url: str | None = None

    def as_event(
        self, repository: str, number: str, *, at: datetime, objection: RefusalReason | None = None
    ) -> CommentEvent | None:
        text = Comment(
            id=self.id, body=self.body or "", user=self.user, created_at=at, html_url=self.html_url
        )
        event = text.as_event(repository, number, prefix=REVIEW_PREFIX, objection=objection)
        return event and replace(event, reviewed=self.commit_id)


def first_problem(error: ValidationError) -> str:
    """Describe the first invalid field without quoting its value, which may be a token."""
    problem = error.errors(include_input=False)[0]
    field = ".".join(str(part) for part in problem["loc"])
    return f"{field}: {problem['msg']}" if field else problem["msg"]
