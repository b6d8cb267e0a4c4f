"""Checks the STAGEBOT_* variables, without contacting any server."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import urlsplit

from bot.cli.common import github_settings
from bot.cli.common.from_settings import make_executor, require_sandbox
from bot.cli.doctor.check_result import CheckResults, error, ok, warning
from bot.replies.markup import count
from bot.settings import PREFIX, Settings, load_settings
from pipelines.errors import InputError
from pipelines.suggest import nearest

_SETTING_NAMES = [PREFIX + name.upper() for name in Settings.model_fields]
# These are not settings, but a Jenkins agent on this machine reads them.
_AGENT_VARIABLES = (f"{PREFIX}DOCKER_OPTIONS", f"{PREFIX}GPU_LOCKS")
_NAME_IN_ERROR = re.compile(rf"^{PREFIX}\w+", re.MULTILINE)
_REFERENCE = "docs/reference/settings.md lists the variables."


def load_with_defaults() -> tuple[Settings, list[str]]:
    """Load the settings, using the default for each invalid variable. Also return the error messages."""
    try:
        return load_settings(), []
    except InputError as problem:
        invalid = _NAME_IN_ERROR.findall(str(problem))
        valid = {name: value for name, value in os.environ.items() if name.upper() not in invalid}
        return load_settings(valid), str(problem).splitlines()


def check(settings: Settings, load_errors: Sequence[str]) -> CheckResults:
    findings = [
        *(error(text, "Correct or unset it. The checks below go by its default.") for text in load_errors),
        *_unknown_names(),
        *_startup_errors(settings),
        *_exposed_credentials(settings),
    ]
    given = sum(name.upper() in _SETTING_NAMES for name, value in os.environ.items() if value)
    yield from findings or [ok(f"{count(given, 'variable')} set" if given else "all are at their defaults")]


def _unknown_names() -> CheckResults:
    for name in sorted(os.environ):
        if name.upper().startswith(PREFIX) and name.upper() not in (*_SETTING_NAMES, *_AGENT_VARIABLES):
            # The prefix would make any two names look alike.
            likely = nearest(name[len(PREFIX) :], [known.removeprefix(PREFIX) for known in _SETTING_NAMES])
            fix = f"Did you mean {PREFIX}{likely}?" if likely else f"Unset it. {_REFERENCE}"
            yield warning(f"{name} is no setting, and is ignored", fix)


def _startup_errors(settings: Settings) -> CheckResults:
    """Report every reason why `stagebot serve` would not start. `serve` itself stops at the first."""
    steps: list[Callable[[Settings], object]] = [partial(make_executor, terminal=False)]
    if settings.uses_github:
        steps += [
            github_settings.webhook_secret,
            github_settings.require_repositories,
            github_settings.make_forge,
            require_sandbox,
        ]
    for step in steps:
        try:
            step(settings)
        except InputError as problem:
            yield error(str(problem), f"Until then `stagebot serve` does not start. {_REFERENCE}")


def _is_root() -> bool:
    return os.geteuid() == 0


def _exposed_credentials(settings: Settings) -> CheckResults:
    """Warn of a set-up that would let the network or a pull request's code read the bot's credentials."""
    if settings.public_url and urlsplit(settings.public_url).scheme == "http" and settings.page_token:
        yield warning(
            f"{PREFIX}PUBLIC_URL is plain HTTP, so the page token travels unencrypted",
            "Put a TLS proxy before the service, as in docs/operate/deployment.md.",
        )
    if not settings.uses_github or settings.executor == "jenkins":
        return
    if _is_root():
        yield warning(
            "this is root, and a service started like this would run pull requests' code as root",
            "Run the service, and this command, as a user of its own, as in docs/operate/deployment.md.",
        )
    if not settings.sandbox and github_settings.key_file(settings):
        yield warning(
            "the App's key is in a file, which jobs can read since they have no sandbox",
            f"Put the key itself into {PREFIX}GITHUB_APP_KEY, as in docs/operate/deployment.md.",
        )
