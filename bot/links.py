"""The links that replies and statuses carry."""

import hmac

from bot.settings import Settings


def pipeline_url(settings: Settings, pipeline: int) -> str | None:
    """Link to a pipeline's page, signed for that one pipeline; None where no address is set."""
    if settings.public_url is None:
        return None
    url = f"{settings.public_url.rstrip('/')}/pipelines/{pipeline}"
    signature = pipeline_signature(settings, pipeline)
    return url if settings.public_pages or signature is None else f"{url}?key={signature}"


def pipeline_signature(settings: Settings, pipeline: int) -> str | None:
    secret = settings.page_token or settings.webhook_secret
    if secret is None:
        return None
    return hmac.new(secret.get_secret_value().encode(), f"page:{pipeline}".encode(), "sha256").hexdigest()[
        :32
    ]
