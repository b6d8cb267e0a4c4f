"""Fills the templates. Every value is escaped, and every link is relative, so that any prefix works."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import quote, quote_plus

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from bot.replies.markup import count, duration, short
from bot.store.models.changes import is_checkout
from bot.store.stuck import list_stuck
from bot.web.api.pipelines import ChangeName
from bot.web.pages.site import path_of, site_of

# A code span as `bot.replies.markup.code` writes it, or bold text.
_INLINE = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)|\*\*([^*`]+)\*\*")
# A page can hold thousands of links, and most of their parts need no quoting.
_PLAIN_PATH, _PLAIN_VALUE = re.compile(r"[\w./-]*", re.ASCII), re.compile(r"[\w.-]*", re.ASCII)
# The parameters that a page's links to itself keep. Whatever else was in its address is not repeated.
_FILTERS = (
    *("state", "platform", "stage", "action", "repository", "test", "owed"),
    *("change", "model", "sm", "ready", "limit", "after"),
)


@dataclass(frozen=True, kw_only=True)
class Links:
    """Makes the addresses for one answer."""

    # From this page to the first one.
    root: str
    path: str
    query: dict[str, str]
    # The key of the signed link that let the reader in, which opens one pipeline and nothing else.
    key: str | None

    def to(self, *parts: object, **query: object) -> str:
        path = "/".join(map(str, parts))
        address = self.root + (path if _PLAIN_PATH.fullmatch(path) else quote(path))
        if not query and self.key is None:
            return address
        pairs = (query | {"key": self.key}).items()
        given = "&".join([f"{name}={_in_query(str(value))}" for name, value in pairs if value is not None])
        return f"{address}?{given}" if given else address

    def here(self, **changes: object) -> str:
        """Link to this page with other parameters, from the beginning of its list unless told otherwise."""
        return self.to(self.path, **self.query | {"after": None} | changes)


def render(request: Request, template: str, **values: object) -> HTMLResponse:
    path = path_of(request)
    site = site_of(request)
    links = Links(
        root="../" * path.count("/") or "./",
        path=path,
        query={name: request.query_params[name] for name in _FILTERS if name in request.query_params},
        key=getattr(request.state, "key", None),
    )
    stuck = partial(site.read, list_stuck, site.settings.repositories)
    page = _ENVIRONMENT.get_template(f"{template}.html").render(
        values, links=links, now=site.clock(), read_stuck=stuck
    )
    return HTMLResponse(page)


def _in_query(value: str) -> str:
    return value if _PLAIN_VALUE.fullmatch(value) else quote_plus(value)


def _inline(text: str) -> Markup:
    """Turn the bot's own Markdown into HTML. Other people's text in it is always in a code span."""
    parts: list[str] = []
    position = 0
    for match in _INLINE.finditer(text):
        tagged = Markup("<code>%s</code>") % match[2].strip() if match[2] else Markup("<b>%s</b>") % match[3]
        parts += [escape(text[position : match.start()]), tagged]
        position = match.end()
    return Markup("").join([*parts, text[position:]])


def _repository_label(repository: str) -> str:
    """A local run's repository is the path of a git folder, of which the project's name says enough."""
    if not is_checkout(repository):
        return repository
    path = PurePosixPath(repository)
    return path.parent.name if path.name == ".git" else path.name


def _change_label(change: ChangeName) -> str:
    numbered = change.kind == "pull_request" and not is_checkout(change.repository)
    return f"{_repository_label(change.repository)}{'#' if numbered else ':'}{change.name}"


def _relative(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    if abs(seconds) < 60:
        return "just now" if seconds >= 0 else "in a moment"
    size, unit = next(pair for pair in ((86_400, "d"), (3_600, "h"), (60, "min")) if abs(seconds) >= pair[0])
    amount = f"{abs(seconds) // size:.0f} {unit}"
    return f"{amount} ago" if seconds > 0 else f"in {amount}"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 9.95 else duration(seconds)


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:,.{1 if 0 < seconds < 597 else 0}f}"


_ENVIRONMENT = Environment(
    loader=PackageLoader("bot.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {
    "inline": _inline,
    "repository_label": _repository_label,
    "change_label": _change_label,
    "relative": _relative,
    "duration": _duration,
    "minutes": _minutes,
    "counted": count,
    "grouped": "{:,}".format,
    "short": short,
    # `selectattr` is several times slower, and this runs for each of hundreds of stages.
    "verdicts": lambda jobs: [job for job in jobs if job.purpose == "verdict"],
}
