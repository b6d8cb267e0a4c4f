"""The hidden last line of each of the bot's comments.

It finds a comment whose posting was not acknowledged. It also names the command that the comment answers,
so the forge still knows what was answered when the database has been restored from a backup.
"""

import re
import secrets
from typing import NamedTuple

_MARKER = re.compile(r"<!-- stagebot:[0-9a-f]{16}(?: re:(\S+))? -->")


class Marker(NamedTuple):
    text: str
    # The id of the command's comment.
    answers: str | None


def new_marker(*, answers: str | None = None) -> str:
    return f"<!-- stagebot:{secrets.token_hex(8)}{f' re:{answers}' if answers else ''} -->"


def read_marker(body: str) -> Marker | None:
    match = _MARKER.fullmatch(body.rstrip().rpartition("\n")[2])
    return Marker(match[0], match[1]) if match else None
