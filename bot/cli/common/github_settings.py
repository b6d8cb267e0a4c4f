"""Checks the GitHub settings and builds the forge from them. A wrong setting raises `InputError`."""

from pathlib import Path

from bot.forges.github.forge import GitHubForge
from bot.settings import Settings
from pipelines.errors import InputError


def webhook_secret(settings: Settings) -> str:
    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    if not secret.strip():
        raise InputError("STAGEBOT_WEBHOOK_SECRET is not set; without it anyone could send commands")
    return secret


def require_repositories(settings: Settings) -> None:
    if not settings.repositories:
        raise InputError("STAGEBOT_REPOSITORIES is not set; name the repositories to serve, as owner/name")


def key_file(settings: Settings) -> str | None:
    """Return STAGEBOT_GITHUB_APP_KEY if it is a file's path rather than the key itself."""
    key = settings.github_app_key.get_secret_value() if settings.github_app_key else ""
    return key if key and "PRIVATE KEY" not in key else None


def make_forge(settings: Settings) -> GitHubForge:
    token = settings.github_token.get_secret_value().strip() if settings.github_token else None
    key = settings.github_app_key.get_secret_value() if settings.github_app_key else None
    if bool(token) == bool(settings.github_app_id or key):
        raise InputError(
            "set either STAGEBOT_GITHUB_TOKEN, or STAGEBOT_GITHUB_APP_ID and STAGEBOT_GITHUB_APP_KEY"
        )
    if path := key_file(settings):
        try:
            key = Path(path).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, ValueError, RuntimeError):
            raise InputError("STAGEBOT_GITHUB_APP_KEY is neither a PEM key nor a readable file") from None
    try:
        return GitHubForge(
            api_url=settings.github_api_url,
            mirrors=settings.home / "mirrors",
            token=token,
            app_id=settings.github_app_id,
            app_key=key,
        )
    except ValueError as error:
        raise InputError(f"the STAGEBOT_GITHUB_* settings cannot be used: {error}") from None
