"""The links that replies and statuses carry."""

import hmac

from bot.settings import Settings

_SIGNATURE_DIGITS = 32


def pipeline_url(settings: Settings, pipeline: int) -> str | None:
    """Link to a pipeline's page, signed for that one pipeline; None where no address is set."""
    if settings.public_url is None:
        return None
    url = f"{settings.public_url.rstrip('/')}/pipelines/{pipeline}"
    signature = pipeline_signature(settings, pipeline)
    return url if settings.public_pages or signature is None else f"{url}?key={signature}"


def pipeline_signature(settings: Settings, pipeline: int) -> str | None:
    return sign(settings, f"page:{pipeline}")


def sign(settings: Settings, claim: str) -> str | None:
    """Vouch for a claim until the page token or the webhook secret changes; None without either."""
    # Links are published. With both secrets in the key, they do not help to guess a weak one.
    secrets = [
        secret.get_secret_value() for secret in (settings.page_token, settings.webhook_secret) if secret
    ]
    key = "\n".join(secrets).strip().encode(errors="surrogateescape")
    return hmac.new(key, claim.encode(), "sha256").hexdigest()[:_SIGNATURE_DIGITS] if key else None
