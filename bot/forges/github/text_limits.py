"""Shortens comments and status descriptions to GitHub's limits."""

import re

MAX_COMMENT_CHARACTERS = 65_536
MAX_DESCRIPTION_CHARACTERS = 140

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
