"""The settings, read from STAGEBOT_* environment variables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from bot.home import default_home
from pipelines.errors import InputError
from pipelines.worker.matching import wildcard_match

PREFIX = "STAGEBOT_"


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
# GitHub ignores case in the names of accounts and repositories.
Names = Annotated[tuple[Annotated[str, BeforeValidator(_lower)], ...], NoDecode, BeforeValidator(_split)]


class BranchPolicy(BaseModel):
    """The settings that can differ by target branch."""

    model_config = ConfigDict(extra="forbid")

    override_users: Names = Field(default=(), description="If set, only these may override the gate.")
    reuse_same_commit: bool = Field(
        default=False, description="Reuse only results from the very same commit."
    )
    reuse_pipeline_needs_proof: bool = Field(
        default=False, description="Refuse `reuse-pipeline` unless every stage is proven unchanged."
    )
    require_current: bool = Field(
        default=False,
        description="Keep the gate pending when the commit was behind its base at the start of the run.",
    )
    tolerate_base_failures: bool = Field(
        default=False, description="Let a failure through when the merge base fails in the same way."
    )


class Settings(BaseSettings, BranchPolicy):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="ignore", hide_input_in_errors=True
    )

    home: Path = Field(default_factory=default_home, description="Holds the database, mirrors and logs.")
    database_url: SecretStr | None = Field(
        default=None, description="SQLAlchemy's URL; SQLite in the home if unset."
    )
    executor: Annotated[Literal["local", "jenkins", "slurm"], BeforeValidator(_lower)] = Field(
        default="local", description="Where jobs run."
    )

    webhook_secret: SecretStr | None = Field(
        default=None, description="The secret that signs GitHub's webhooks."
    )
    repositories: Names = Field(default=(), description="The repositories to serve, as `owner/name`.")
    github_token: SecretStr | None = Field(default=None, description="The token of the bot's account.")
    github_app_id: str | None = Field(default=None, description="A GitHub App's id, in place of a token.")
    github_app_key: SecretStr | None = Field(
        default=None, description="The App's private key, or its file's path."
    )
    github_api_url: str = Field(
        default="https://api.github.com", description="On Enterprise, it ends in `/api/v3`."
    )
    status_context: str = Field(
        default="stagebot", description="The name of the commit status that is the gate."
    )
    job_name: str = Field(default="PR_Github", description="The name that opens replies.")
    pipeline_name: str = Field(
        default="L0_MergeRequest_PR",
        description="The name in a verdict's second line; `{branch}` is the target.",
    )
    poll_seconds: float = Field(
        default=60, gt=0, description="How often to look for comments whose webhook was lost."
    )
    catch_up_minutes: float = Field(default=360, ge=0, description="Comments older than this are not obeyed.")

    allowed_users: Names = Field(default=(), description="Obeyed even without write permission.")
    debug_users: Names = Field(default=(), description="If set, only these may use `--debug`.")
    high_priority_users: Names = Field(
        default=(), description="If set, only these may use `--high-priority`."
    )
    post_merge_users: Names = Field(
        default=(), description="If set, only these may ask for post-merge stages."
    )
    multi_gpu_users: Names = Field(default=(), description="If set, only these may start multi-GPU stages.")
    run_outsiders: bool = Field(
        default=False,
        description="Run pull requests of authors without write permission as the bot's user (local, Slurm).",
    )
    branches: dict[str, BranchPolicy] = Field(
        default_factory=dict, description="JSON, from a target branch's pattern to the settings that differ."
    )

    reuse_days: float = Field(default=7, ge=0, le=36500, description="Older results are not reused.")
    post_merge_branches: Words = Field(
        default=(), description="Branches whose pushes are tested; `*` is a wildcard."
    )
    audit_share: float = Field(
        default=0.05, ge=0, le=1, description="The share of reusable entries that run anyway after a merge."
    )
    pull_request_audit_share: float = Field(default=0, ge=0, le=1, description="The same, on pull requests.")

    max_jobs: int | None = Field(default=None, ge=1, description="The local executor's CPU jobs at once.")
    pass_env: Words = Field(
        default=(), description="Variables that the service's jobs get although they look secret."
    )
    debug_minutes: float = Field(default=120, gt=0, description="How long `--debug` keeps a workspace.")
    workspace_gb: float = Field(
        default=200, ge=0, le=1e6, description="The disk space that a job's workspace may take; 0 is no cap."
    )
    infrastructure_retries: int = Field(
        default=2, ge=0, description="Further tries for a job that its machine lost."
    )
    queue_minutes: float = Field(
        default=60, gt=0, description="How long a job may wait for a machine of a fleet."
    )
    platform_limits: dict[str, Annotated[int, Field(ge=1)]] = Field(
        default_factory=dict, description="JSON, from a platform to its most jobs at once."
    )
    jenkins_url: str | None = Field(default=None, description="The Jenkins controller.")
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
        default=30, ge=0, description="The time that one job may spend on retrying failed tests."
    )
    failure_issue: int | None = Field(
        default=None, ge=1, description="The issue on which new post-merge failures are reported."
    )
    probe_passes: int = Field(
        default=3, ge=0, description="Passes in a row that make a waiver ready to lift; 0 stops the probes."
    )

    public_url: str | None = Field(
        default=None, description="Where people reach the pages; replies link there."
    )
    page_token: SecretStr | None = Field(
        default=None, description="Opens the pages and the API off loopback."
    )
    public_pages: bool = Field(default=False, description="Show the pages and the API to anyone.")

    writes_per_hour: int = Field(
        default=500, ge=1, description="The most comments, edits and statuses to send."
    )
    keep_output_days: float = Field(
        default=14, gt=0, le=36500, description="How long logs and artifacts are kept."
    )
    keep_output_gb: float = Field(default=50, gt=0, description="Beyond this, the oldest go earlier.")
    keep_history_days: float = Field(
        default=180, gt=0, le=36500, description="How long results and events are kept."
    )

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("repositories")
    @classmethod
    def _owner_and_name(cls, repositories: tuple[str, ...]) -> tuple[str, ...]:
        for repository in repositories:
            if not re.fullmatch(r"[\w-]+/[\w.-]+", repository):
                raise ValueError(f"{repository!r} is not of the form owner/name")
        return repositories

    @property
    def database(self) -> str:
        url = self.database_url
        return url.get_secret_value() if url else f"sqlite:///{self.home / 'stagebot.db'}"

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values that must reach no job, log or reply."""
        found = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        passwords = [match[1] for text in found if (match := re.search(r"://[^/:@]*:([^@]+)@", text))]
        return (*found, *passwords)

    def policy(self, branch: str) -> BranchPolicy:
        """Give a target branch's settings. Where several patterns match, the later one wins."""
        values = {name: getattr(self, name) for name in BranchPolicy.model_fields}
        for pattern, policy in self.branches.items():
            if wildcard_match(pattern, branch):
                values |= policy.model_dump(exclude_unset=True)
        return BranchPolicy(**values)

    def tests_pushes_to(self, branch: str) -> bool:
        return any(wildcard_match(pattern, branch) for pattern in self.post_merge_branches)


def load_settings() -> Settings:
    """Read the environment. A wrong value is an `InputError` that names the variable."""
    try:
        return Settings()
    except ValidationError as error:
        lines = [
            f"{PREFIX}{str(name).upper()}{''.join(f'.{part}' for part in inner)}: {problem['msg']}"
            for problem in error.errors()
            for name, *inner in [problem["loc"]]
        ]
        raise InputError("\n".join(lines)) from None
    except SettingsError as error:
        name = str(error).split('"')[1].upper()
        raise InputError(f"{PREFIX}{name} is not valid JSON: {error.__cause__}") from None
