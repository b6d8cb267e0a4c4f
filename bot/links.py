"""Signed links to a pipeline's page, for replies and commit statuses."""

import hmac

from bot.settings import Settings

_SIGNATURE_DIGITS = 32


def pipeline_url(settings: Settings, pipeline: int) -> str | None:
    """Return a link that opens this pipeline's page and no other, or None without `STAGEBOT_PUBLIC_URL`."""
    if settings.public_url is None:
        return None
    url = f"{settings.public_url.rstrip('/')}/pipelines/{pipeline}"
    signature = pipeline_signature(settings, pipeline)
    return url if settings.public_pages or signature is None else f"{url}?key={signature}"


def pipeline_signature(settings: Settings, pipeline: int) -> str | None:
    return sign(settings, f"page:{pipeline}")


def sign(settings: Settings, claim: str) -> str | None:
    """Return an HMAC of `claim`, keyed by the page token and the webhook secret; None if neither is set."""
    # Signatures are public. With both secrets in the key, one weak secret cannot be guessed from them.
    secrets = [
        secret.get_secret_value() for secret in (settings.page_token, settings.webhook_secret) if secret
    ]
    key = "\n".join(secrets).strip().encode(errors="surrogateescape")
    return hmac.new(key, claim.encode(), "sha256").hexdigest()[:_SIGNATURE_DIGITS] if key else None
