"""Renders the templates. Every value is escaped, and links are relative, so they work under any prefix."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePosixPath
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from bot.replies.markup import count, duration, short
from bot.replies.stage_table import state_label
from bot.store.change_name import ChangeName
from bot.store.models.changes import is_checkout
from bot.web.api.stages import StageSummary
from bot.web.common.context import context_of, path_of
from bot.web.pages.plots import bar_widths
from pipelines.planning.verdict import UNFINISHED

# For the bot's own wording. Links, images and HTML stay text.
_MARKDOWN = MarkdownIt("zero").enable(["backticks", "emphasis", "fence", "list"])
# The query parameters that `Links.here` keeps. Any other parameter of the request is dropped.
_FILTERS = (
    *("state", "platform", "stage", "action", "repository", "test", "owed", "voided", "q", "day", "days"),
    *("change", "model", "sm", "ready", "overdue", "limit", "after"),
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
        if not query and self.key is None:
            return address
        given = {name: value for name, value in (query | {"key": self.key}).items() if value is not None}
        return f"{address}?{urlencode(given)}" if given else address

    def here(self, **changes: object) -> str:
        """Link to this page with changed parameters. Unless `after` is among them, its list starts over."""
        return self.to(self.path, **self.query | {"after": None} | changes)

    @property
    def sign_in(self) -> str:
        """This page without its key, which shows the sign-in form and then returns here."""
        return replace(self, key=None).to(self.path, **self.query)


def render(request: Request, template: str, **values: object) -> HTMLResponse:
    path = path_of(request)
    links = Links(
        root="../" * path.count("/") or "./",
        path=path,
        query={name: request.query_params[name] for name in _FILTERS if name in request.query_params},
        key=getattr(request.state, "key", None),
    )
    context = context_of(request)
    page = _ENVIRONMENT.get_template(f"{template}.html")
    return HTMLResponse(page.render(values, links=links, now=context.clock(), shadow=context.settings.shadow))


def _repository_label(repository: str) -> str:
    """Return `owner/name` as it is. For a local run, shorten the git folder's path to the project's name."""
    if not is_checkout(repository):
        return repository
    path = PurePosixPath(repository)
    return path.parent.name if path.name == ".git" else path.name


def _change_label(change: ChangeName) -> str:
    numbered = change.kind != "branch" and not is_checkout(change.repository)
    label = f"{_repository_label(change.repository)}{'#' if numbered else ':'}{change.name}"
    return f"{label} in the merge queue" if change.kind == "merge_group" else label


def _anchor(text: str) -> str:
    """Return an element's id for any text. Ids let a live update keep the element that has the focus."""
    return f"{zlib.crc32(text.encode()):08x}"


def _entry_tally(stage: StageSummary) -> str:
    """Count a stage's entries: those that ran by their outcomes, and then the others."""
    without_result = stage.entry_counts.get("run", 0) - sum(stage.outcome_counts.values())
    counts = Counter[str]({str(outcome): number for outcome, number in sorted(stage.outcome_counts.items())})
    counts["to run" if stage.state in UNFINISHED else "without a result"] = without_result
    counts.update({action: stage.entry_counts.get(action, 0) for action in ("reused", "waived")})
    return ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)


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
    if 0 < seconds < 3:
        return "<0.1"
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
    "inline": lambda text: Markup(_MARKDOWN.renderInline(text)),
    "markdown": lambda text: Markup(_MARKDOWN.render(text)),
    "anchor": _anchor,
    "bar_widths": bar_widths,
    "entry_tally": _entry_tally,
    "repository_label": _repository_label,
    "change_label": _change_label,
    "relative": _relative,
    "duration": _duration,
    "minutes": _minutes,
    "counted": count,
    "grouped": "{:,}".format,
    "short": short,
    "sm_label": lambda sm: f"SM {sm}" if sm else "CPU",
    "state_label": lambda stage: state_label(stage.state, stage.entry_counts),
}
