"""The hidden last line of each of the bot's comments, and the id of each of its check runs.

If posting a comment times out, the bot searches for the marker so as not to post it twice. The marker also
names the command that was answered, so that none is run again after the database is restored from a backup.
"""

import re
import secrets
from datetime import datetime
from typing import NamedTuple

_MARKER = re.compile(r"<!-- stagebot:[0-9a-f]{16}(?: re:(\S+))? -->")
_CHECK_RUN_ID = re.compile(r"stagebot:([0-9]{1,9}):[0-9]+")


class CommentMarker(NamedTuple):
    text: str
    # The id of the command's comment.
    answers: str | None


def new_marker(*, answers: str | None = None) -> str:
    return f"<!-- stagebot:{secrets.token_hex(8)}{f' re:{answers}' if answers else ''} -->"


def read_marker(body: str) -> CommentMarker | None:
    match = _MARKER.fullmatch(body.rstrip().rpartition("\n")[2])
    return CommentMarker(match[0], match[1]) if match else None


def check_run_id(pipeline: int, created_at: datetime) -> str:
    # After a restore from a backup, some numbers are used twice.
    return f"stagebot:{pipeline}:{created_at.timestamp():.0f}"


def pipeline_of_check_run(external_id: str) -> int | None:
    match = _CHECK_RUN_ID.fullmatch(external_id)
    return int(match[1]) if match else None
