"""Shortens comments, status descriptions and check runs to GitHub's limits."""

import re

MAX_COMMENT_CHARACTERS = 65_536
MAX_DESCRIPTION_CHARACTERS = 140
MAX_REPORT_BYTES = 65_535

_CUT_NOTICE = "\n\n… (cut to fit)\n"
_FOUR_BYTE_OR_SURROGATE = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")


def fit_description(text: str) -> str:
    """Return a valid status description: one line, with no character that takes 4 bytes in UTF-8."""
    line = " ".join(_FOUR_BYTE_OR_SURROGATE.sub("?", text).split())
    return line if len(line) <= MAX_DESCRIPTION_CHARACTERS else line[: MAX_DESCRIPTION_CHARACTERS - 1] + "…"


def fit_comment(body: str) -> str:
    """Return a valid comment body. The last line is always kept, because it is the marker."""
    # A test's output can hold lone surrogates, which are not valid in JSON.
    body = body.encode(errors="replace").decode()
    if len(body) <= MAX_COMMENT_CHARACTERS:
        return body
    ending = _CUT_NOTICE + body.rstrip().rpartition("\n")[2][-MAX_COMMENT_CHARACTERS // 2 :]
    return body[: MAX_COMMENT_CHARACTERS - len(ending)] + ending


def fit_bytes(text: str, limit: int) -> str:
    """Cut text to `limit` bytes of UTF-8, between two characters."""
    return text.encode(errors="replace")[:limit].decode(errors="ignore")


def fit_report(summary: str) -> str:
    """Return a valid summary for a check run. GitHub counts its bytes, not its characters."""
    whole = fit_bytes(summary, MAX_REPORT_BYTES)
    if len(whole) == len(summary):
        return whole
    # Cut between lines, so that no quoted text loses its closing quote. The notice goes first, since the cut
    # may leave a code block open.
    return fit_bytes(f"(The end is cut to fit.)\n\n{summary}", MAX_REPORT_BYTES).rpartition("\n")[0]
