"""Markdown helpers. The output also reads well in a terminal, and quoted text cannot inject formatting."""

import re
from collections.abc import Collection, Iterable, Sequence

from pipelines.worker.printable import printable

# GitHub allows 65,536 characters in a comment, and the outbox adds a marker.
MAX_REPLY = 60_000
_MAX_LINE = 300
_MAX_NAMED = 8
_LINE_BREAKS = re.compile("[\t\n\r\u2028\u2029]+")


def one_line(text: str, *, limit: int = _MAX_LINE) -> str:
    """Flatten text to one printable line of bounded length."""
    flat = _LINE_BREAKS.sub(" ", printable(text[: limit * 4], replacement="\n")).strip()
    return flat if len(flat) <= limit else flat[: limit - 3] + "..."


def code(text: str, *, limit: int = _MAX_LINE) -> str:
    """Quote text inline, so that it cannot mention, link or format."""
    flat = one_line(text, limit=limit) or " "
    ticks = "`" * (_longest_ticks(flat) + 1)
    pad = " " if "`" in flat else ""
    return f"{ticks}{pad}{flat}{pad}{ticks}"


def block(lines: Iterable[str]) -> str:
    """Return a code block. Each line must be printable and have no line break."""
    body = "\n".join(lines)
    fence = "`" * max(3, _longest_ticks(body) + 1)
    return f"{fence}\n{body}\n{fence}"


def folded(summary: str, body: str) -> str:
    """Return a section that GitHub shows closed. `summary` is HTML, so it must hold no user's text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def named(items: Collection[str]) -> str:
    """Quote the first 8 items, and count the rest."""
    shown = ", ".join(code(item) for item in list(items)[:_MAX_NAMED])
    return shown if len(items) <= _MAX_NAMED else f"{shown} and {len(items) - _MAX_NAMED:,} more"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [list(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    # The last column is left ragged, so that one long cell does not make a terminal wrap every row.
    widths = [*(max(len(row[n]) for row in cells) for n in range(len(header) - 1)), len(header[-1])]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def bullets(items: Iterable[str | None]) -> str:
    return "\n".join(f"- {item}" for item in items if item)


def paragraphs(*parts: str | None) -> str:
    """Join the parts that are not empty. One that does not fit is dropped whole, never cut mid-fence."""
    kept: list[str] = []
    room = MAX_REPLY
    for part in filter(None, parts):
        kept.append(part if len(part) < room else "(Too long to show here.)")
        room -= len(kept[-1]) + 2
    return "\n\n".join(kept)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def short(commit: str) -> str:
    return commit[:7]


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
