"""Follows a running job's log, to say what the job is doing."""

import re
from contextlib import suppress
from pathlib import Path

from bot.replies.markup import count

# The worker's own lines, and the percentage that ends each of pytest's.
_EVENT = re.compile(
    rb"^\[stagebot\] (?:(?P<command>\$ )|Running (?P<retried>\d{1,9}) again (?P<alone>alone)?"
    rb"|Round (?P<round>\d{1,9} of \d{1,9}))"
    rb"|(?P<session>= test session starts =)|\[ {0,2}(?P<percent>\d{1,3})%\]",
    re.MULTILINE,
)
_MAX_READ = 2**22


class JobActivity:
    """Only numbers are taken from the log, so a test's output cannot reach the screen."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._offset = 0
        self._step = "starting"
        self._round = ""
        self._retries = 0

    def describe(self) -> str:
        """Return a phrase such as "retry 2 (3 tests), testing 40%"."""
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(self._offset)
            data = log.read(_MAX_READ)
            # An unfinished line waits for the next call, unless it is endless.
            data = data if len(data) == _MAX_READ else data[: data.rfind(b"\n") + 1]
            self._offset += len(data)
            for event in _EVENT.finditer(data):
                self._handle(event)
        return ", ".join(filter(None, [self._round, self._step]))

    def _handle(self, event: re.Match[bytes]) -> None:
        if event["command"]:
            self._step = "running its commands"
        elif event["session"]:
            self._step = "collecting"
        elif event["percent"]:
            self._step = f"testing {int(event['percent'])}%"
        elif event["round"]:
            self._round, self._step = f"round {event['round'].decode()}", "starting"
        else:
            self._retries += 1
            tests = count(int(event["retried"]), "test")
            self._round = f"retry {self._retries} ({tests}{' alone' if event['alone'] else ''})"
            self._step = "starting"
