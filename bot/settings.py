"""The settings, read from STAGEBOT_* environment variables."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from bot.redaction import redacted
from bot.setting_values import Branch, Branches, IssueNumber, Logins, Lowercase, Repositories, Url, Variables
from pipelines.errors import InputError
from pipelines.worker.find_secrets import logins_in
from pipelines.worker.protocol.matching import wildcard_match

PREFIX = "STAGEBOT_"

# 100 years. Durations are added to dates, which a larger value could overflow.
_MAX_DAYS = 36_500
_MAX_MINUTES = _MAX_DAYS * 24 * 60
_MAX_SHOWN = 200


def _default_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "stagebot"


def home_problem(folder: Path) -> str | None:
    """Return why a home that was in use cannot be used any more, or None if it can."""
    if not os.path.isdir(folder):  # noqa: PTH112, since Path.is_dir raises without permission
        return f"STAGEBOT_HOME ({folder}) is gone. Put it back, or start stagebot again to begin a new one."
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"STAGEBOT_HOME ({folder}) is read-only for this user. Make it writable, or name another."
    return None


class BranchPolicy(BaseModel):
    """The settings that can differ by target branch."""

    model_config = ConfigDict(extra="forbid")

    override_users: Logins = Field(default=(), description="If set, only these may override the gate.")
    reuse_same_commit: bool = Field(
        default=False, description="Reuse only results from the very same commit."
    )
    reuse_pipeline_needs_proof: bool = Field(
        default=False, description="Refuse `reuse-pipeline` unless every stage is proven unchanged."
    )
    require_current: bool = Field(
        default=False,
        description="Return a green gate to pending when a move of the base voids one of its results.",
    )
    tolerate_base_failures: bool = Field(
        default=False, description="Let a failure through when the merge base fails in the same way."
    )


class Settings(BranchPolicy):
    model_config = ConfigDict(extra="ignore", validate_default=True, hide_input_in_errors=True)

    home: Path = Field(default_factory=_default_home, description="Holds the database, mirrors and logs.")
    database_url: SecretStr | None = Field(
        default=None, description="SQLAlchemy's URL; SQLite in the home if unset."
    )
    executor: Annotated[Literal["local", "jenkins", "slurm"], Lowercase] = Field(
        default="local", description="Where jobs run."
    )

    webhook_secret: SecretStr | None = Field(
        default=None, description="The secret that signs GitHub's webhooks."
    )
    repositories: Repositories = Field(default=(), description="The repositories to serve, as `owner/name`.")
    github_token: SecretStr | None = Field(default=None, description="The token of the bot's account.")
    github_app_id: str | None = Field(default=None, description="A GitHub App's id, in place of a token.")
    github_app_key: SecretStr | None = Field(
        default=None, description="The App's private key, or its file's path."
    )
    github_api_url: Url = Field(
        default="https://api.github.com", description="On Enterprise, it ends in `/api/v3`."
    )
    status_context: str = Field(
        default="stagebot", description="The name of the commit status that is the gate."
    )
    shadow: bool = Field(default=False, description="Obey comments and run, but write nothing to GitHub.")
    job_name: str = Field(default="PR_Github", description="The name that opens replies.")
    pipeline_name: str = Field(
        default="L0_MergeRequest_PR",
        description="The name in a verdict's second line; `{branch}` is the target.",
    )
    poll_seconds: float = Field(
        default=60,
        gt=0,
        le=_MAX_MINUTES,
        description="How often to look for comments whose webhook was lost.",
    )
    catch_up_minutes: float = Field(
        default=360, ge=0, le=_MAX_MINUTES, description="Comments older than this are not obeyed."
    )

    allowed_users: Logins = Field(default=(), description="Obeyed even without write permission.")
    debug_users: Logins = Field(default=(), description="If set, only these may use `--debug`.")
    high_priority_users: Logins = Field(
        default=(), description="If set, only these may use `--high-priority`."
    )
    post_merge_users: Logins = Field(
        default=(), description="If set, only these may ask for post-merge stages."
    )
    multi_gpu_users: Logins = Field(default=(), description="If set, only these may start multi-GPU stages.")
    run_outsiders: bool = Field(
        default=False,
        description="Run pull requests of authors without write permission as the bot's user (local, Slurm).",
    )
    branches: dict[Branch, BranchPolicy] = Field(
        default_factory=dict, description="JSON, from a target branch's pattern to the settings that differ."
    )

    reuse_days: float = Field(default=7, ge=0, le=_MAX_DAYS, description="Older results are not reused.")
    post_merge_branches: Branches = Field(
        default=(),
        description="Branches whose pushes are tested, or `none`; `*` is a wildcard. Unset: the default one.",
    )
    audit_share: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="The share of reusable entries that run alone after a merge, to check their records.",
    )
    pull_request_audit_share: float = Field(default=0, ge=0, le=1, description="The same, on pull requests.")

    sandbox: bool = Field(default=True, description="Confine the service's local and Slurm jobs.")
    max_jobs: int | None = Field(default=None, ge=1, description="The local executor's CPU jobs at once.")
    pass_env: Variables = Field(
        default=(),
        description="Secret variables that the service's jobs get. Their values are masked in all output.",
    )
    debug_minutes: float = Field(
        default=120, gt=0, le=_MAX_MINUTES, description="How long `--debug` keeps a workspace."
    )
    workspace_gb: float = Field(
        default=200, ge=0, le=1e6, description="The disk space that a job's workspace may take; 0 is no cap."
    )
    infrastructure_retries: int = Field(
        default=2, ge=0, description="Further tries for a job that its machine lost."
    )
    queue_minutes: float = Field(
        default=60, gt=0, le=_MAX_MINUTES, description="How long a job may wait for a machine of a fleet."
    )
    platform_limits: dict[str, Annotated[int, Field(ge=1)]] = Field(
        default_factory=dict, description="JSON, from a platform to its most jobs at once."
    )
    jenkins_url: Url | None = Field(default=None, description="The Jenkins controller.")
    jenkins_user: str | None = Field(default=None, description="The bot's account there.")
    jenkins_token: SecretStr | None = Field(default=None, description="Its API token or password.")
    jenkins_job: str = Field(default="stagebot", description="The job's full name, with its folders.")
    jenkins_credential: str | None = Field(
        default=None, description="The id of the credential that clones a private repository."
    )
    slurm_options: str = Field(
        default="", description="Further arguments for `sbatch`, quoted as in a shell."
    )
    slurm_python: str | None = Field(
        default=None, description="The nodes' Python, if it is not the bot's own."
    )

    retry_minutes: float = Field(
        default=30,
        ge=0,
        le=_MAX_MINUTES,
        description="The time that one job may spend on retrying failed tests.",
    )
    failure_issue: IssueNumber | None = Field(
        default=None, ge=1, description="The issue on which new post-merge failures are reported."
    )
    probe_passes: int = Field(
        default=3, ge=0, description="Passes in a row that make a waiver ready to lift; 0 stops the probes."
    )

    public_url: Url | None = Field(
        default=None, description="Where people reach the pages; replies link there."
    )
    page_token: SecretStr | None = Field(
        default=None, description="Opens the pages and the API to whoever has it."
    )
    public_pages: bool = Field(default=False, description="Show the pages and the API to anyone.")

    writes_per_hour: int = Field(
        default=500, ge=1, description="The most comments, edits and statuses to send."
    )
    keep_output_days: float = Field(
        default=14, gt=0, le=_MAX_DAYS, description="How long logs and artifacts are kept."
    )
    keep_output_gb: float = Field(default=50, gt=0, description="Beyond this, the oldest go earlier.")
    keep_history_days: float = Field(
        default=180, gt=0, le=_MAX_DAYS, description="How long results and events are kept."
    )

    @field_validator("branches", "platform_limits", mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        try:
            return json.loads(value) if isinstance(value, str) else value
        except ValueError as error:
            raise ValueError(f"is not valid JSON: {error}") from None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        if str(home).startswith("$"):
            raise ValueError("must be a path; variables in it are not expanded")
        try:
            return home.expanduser().absolute()
        except RuntimeError:
            raise ValueError("must be a path; there is no such user") from None

    @field_validator("public_url")
    @classmethod
    def _no_login(cls, url: str | None) -> str | None:
        if url and "@" in urlsplit(url).netloc:
            raise ValueError("must hold no user or password, since statuses link to it")
        return url

    @field_validator(
        *("home", "github_app_id", "status_context", "job_name", "pipeline_name"),
        *("jenkins_user", "jenkins_job", "jenkins_credential", "slurm_python"),
    )
    @classmethod
    def _one_line(cls, value: object) -> object:
        # In their environment files, systemd and Docker read a trailing comment as part of the value.
        if re.search(r"[\r\n]|\s#\s", str(value)):
            raise ValueError("must be one line, with no comment after it")
        return value

    @field_validator("github_token")
    @classmethod
    def _one_word(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not re.fullmatch(r"\s*[\w.-]*\s*", token.get_secret_value(), re.ASCII):
            raise ValueError("must be the token alone, without quotes or other words")
        return token

    @property
    def uses_github(self) -> bool:
        """Whether any GitHub setting is given. If none is, the service only serves the pages."""
        credentials = (self.github_token, self.github_app_id, self.github_app_key)
        return any((self.webhook_secret, self.repositories, *credentials))

    @property
    def database(self) -> str:
        url = self.database_url
        return url.get_secret_value() if url else f"sqlite:///{self.home / 'stagebot.db'}"

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values to keep out of jobs, logs and replies."""
        found = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        return (*found, *(login for text in found for login in logins_in(text)))

    def policy(self, branch: str) -> BranchPolicy:
        """Return a target branch's settings. If several patterns match, the last one wins."""
        values = {name: getattr(self, name) for name in BranchPolicy.model_fields}
        for pattern, policy in self.branches.items():
            if wildcard_match(pattern, branch):
                values |= policy.model_dump(exclude_unset=True)
        return BranchPolicy(**values)

    def post_merge_patterns(self, default_branch: str | None) -> tuple[str, ...]:
        """Return the patterns of the branches that are tested after each push."""
        if [pattern.lower() for pattern in self.post_merge_branches] == ["none"]:
            return ()
        return self.post_merge_branches or ((default_branch,) if default_branch else ())

    def is_post_merge_branch(self, branch: str, default_branch: str | None = None) -> bool:
        return any(wildcard_match(pattern, branch) for pattern in self.post_merge_patterns(default_branch))


def load_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    """Read the variables, whose names may be in any case. `InputError` has a line for each wrong value."""
    variables = {name.upper(): value for name, value in environment.items()}
    given = {field: variables.get(PREFIX + field.upper(), "") for field in Settings.model_fields}
    values = {field: value for field, text in given.items() if (value := _cleaned(field, text))}
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            field, *inner = problem["loc"]
            keys = "".join(f"{part!r}: " for part in inner if isinstance(part, str) and part != "[key]")
            reason = keys + problem["msg"].removeprefix("Value error, ")
            lines.append(_error_line(str(field), given[str(field)], reason))
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def _is_secret(field: str) -> bool:
    return Settings.model_fields[field].annotation == SecretStr | None


def _cleaned(field: str, value: str) -> str:
    """Strip the whitespace and quotes that an environment file can leave around a value."""
    value = value.strip()
    unquoted = value[1:-1].strip() if re.fullmatch(r"\"[^\"]*\"|'[^']*'", value) else value
    # Quotes can be part of a secret, and have a meaning for Slurm's options.
    keeps_quotes = _is_secret(field) or field == "slurm_options"
    # Empty quotes mean unset, even for a secret: anyone could guess that one.
    return value if unquoted and keeps_quotes else unquoted


def _error_line(field: str, value: str, reason: str) -> str:
    name = PREFIX + field.upper()
    if _is_secret(field):
        return f"{name}: {reason}"
    # The message quotes the value, so mask secrets that the redactor would not recognize: a stray
    # NAME=VALUE inside it, or the password of a URL that lacks its scheme.
    value = re.sub(r"(?s)=.*" if field == "pass_env" else r"(?s)(?<=[A-Z])=.*", "=***", value)
    if field == "pass_env":
        # The user may have written a variable's value instead of its name.
        value = re.sub(r"[^\s,;]{16,}", lambda word: word[0] if word[0].isupper() else "***", value)
    if field.endswith("_url"):
        value = re.sub(r"(?s)[^/]*@", "***@", value)
    return f"{name} is {redacted(value)[:_MAX_SHOWN]!r}: {reason}"
