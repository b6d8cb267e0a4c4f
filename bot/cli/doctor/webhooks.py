"""Checks that GitHub's webhooks reach the service. Problems are only warnings, since polling catches up."""

from urllib.parse import urlsplit

from bot.cli.doctor.check_result import CheckResults, ok, unverified, warning
from bot.forges.base import ForgeError
from bot.forges.github.payloads import App, Installation
from bot.forges.github.setup_reader import Hook, SetupReader
from bot.forges.github.webhook_parsing import EVENTS
from bot.settings import Settings

_ROUTE = "/webhook"


def check_app(settings: Settings, reader: SetupReader, app: App) -> CheckResults:
    try:
        hook = reader.app_hook(app)
    except ForgeError as problem:
        yield unverified(f"the App's webhook: {problem}", _how_to_add(settings, "the App's"))
    else:
        yield from _check_hook(settings, hook, "the App's")


def check_installation(app: App, installation: Installation) -> CheckResults:
    if waiting := [event for event in EVENTS if event in app.events and event not in installation.events]:
        yield warning(
            f"the installation does not send {', '.join(waiting)}",
            "The repository's owner must accept the App's changes, in its settings under GitHub Apps.",
        )


def check_repository(settings: Settings, reader: SetupReader, name: str) -> CheckResults:
    fix = _how_to_add(settings, "the repository's")
    try:
        hooks = reader.hooks(name)
    except ForgeError as problem:
        why = "only an administrator may list them" if problem.refused else problem
        yield unverified(f"its webhooks: {why}", fix)
        return
    # Other services' webhooks are listed too, and may have the same path.
    candidates = [hook for hook in hooks if urlsplit(hook.config.url).path.endswith(_ROUTE)]
    if ours := [hook for hook in candidates if hook.config.url == _address(settings)] or candidates:
        yield from _check_hook(settings, ours[0], "the repository's")
    else:
        yield unverified(f"none of its own webhooks leads to {_ROUTE}; its organization's are not shown", fix)


def _address(settings: Settings) -> str:
    return (settings.public_url or "https://HOST").rstrip("/") + _ROUTE


def _how_to_add(settings: Settings, whose: str) -> str:
    return f"In {whose} settings, an active webhook must send {', '.join(EVENTS)} to {_address(settings)}."


def _check_hook(settings: Settings, hook: Hook, whose: str) -> CheckResults:
    # Show only the host, because the rest of the URL may hold another service's secret.
    parts = urlsplit(hook.config.url)
    name, fix = f"the webhook to {parts.hostname or 'nowhere'}", _how_to_add(settings, whose)
    same_secret = f"Give it the value of STAGEBOT_WEBHOOK_SECRET as its secret, in {whose} settings."
    if missing := [event for event in EVENTS if not {event, "*"} & set(hook.events)]:
        yield warning(f"{name} does not send {', '.join(missing)}", fix)
    code = hook.last_status
    if not hook.active:
        yield warning(f"{name} is not active", fix)
    elif not parts.path.endswith(_ROUTE):
        yield warning(f"{name} has an address that does not end in {_ROUTE}", fix)
    elif not hook.config.secret:
        yield warning(f"{name} has no secret, so the service refuses its deliveries", same_secret)
    elif code is None:
        yield unverified(
            f"{name} has made no delivery yet, so its address and secret are untried",
            "Start the service, comment `/bot help` on a pull request, and run this again.",
        )
    elif code == 401:
        yield warning(f"the last delivery of {name} was refused for its signature", same_secret)
    elif 200 <= code < 300:
        yield ok(f"the last delivery of {name} was accepted")
    else:
        yield warning(
            f"the last delivery of {name} got {f'the answer {code}' if code else 'no answer'}",
            "See that the service runs, and that GitHub can reach it. Then comment `/bot help` for another.",
        )
