"""Renders the templates. Every value is escaped, and links are relative, so they work under any prefix."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from bot.replies.markup import count, duration, short
from bot.replies.stage_table import state_label
from bot.store.change_name import ChangeName
from bot.store.models.changes import is_checkout
from bot.web.common.context import context_of, path_of

# A code span as `bot.replies.markup.code` writes it, or bold text.
_INLINE = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)|\*\*([^*`]+)\*\*")
# The query parameters that `Links.here` keeps. Any other parameter of the request is dropped.
_FILTERS = (
    *("state", "platform", "stage", "action", "repository", "test", "owed"),
    *("change", "model", "sm", "ready", "limit", "after"),
)


@dataclass(frozen=True, kw_only=True)
class Links:
    """Builds the URLs on one page."""

    # The relative path from this page to the overview, such as "../../".
    root: str
    path: str
    query: dict[str, str]
    # Set if the reader came by a signed link. It is added to every URL.
    key: str | None

    def to(self, *parts: object, **query: object) -> str:
        address = self.root + quote("/".join(map(str, parts)))
        given = {name: value for name, value in (query | {"key": self.key}).items() if value is not None}
        return f"{address}?{urlencode(given)}" if given else address

    def here(self, **changes: object) -> str:
        """Link to this page with changed parameters. Unless `after` is among them, its list starts over."""
        return self.to(self.path, **self.query | {"after": None} | changes)


def render(request: Request, template: str, **values: object) -> HTMLResponse:
    path = path_of(request)
    links = Links(
        root="../" * path.count("/") or "./",
        path=path,
        query={name: request.query_params[name] for name in _FILTERS if name in request.query_params},
        key=getattr(request.state, "key", None),
    )
    now = context_of(request).clock()
    return HTMLResponse(_ENVIRONMENT.get_template(f"{template}.html").render(values, links=links, now=now))


def _inline(text: str) -> Markup:
    """Turn the code spans and bold text of the bot's own Markdown into HTML, and escape the rest."""
    parts: list[str] = []
    position = 0
    for match in _INLINE.finditer(text):
        tagged = Markup("<code>%s</code>") % match[2].strip() if match[2] else Markup("<b>%s</b>") % match[3]
        parts += [escape(text[position : match.start()]), tagged]
        position = match.end()
    return Markup("").join([*parts, text[position:]])


def _repository_label(repository: str) -> str:
    """Return `owner/name` as it is. For a local run, shorten the git folder's path to the project's name."""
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
    "state_label": lambda stage: state_label(stage.state, stage.entry_counts),
}
