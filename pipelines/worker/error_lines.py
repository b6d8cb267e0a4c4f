"""Finds, in a program's output, the line that says what went wrong."""

import re
import signal

MAX_MESSAGE_CHARACTERS = 500

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_EXCEPTION = re.compile(r"(?:E\s+)?((?:\w+\.)*\w*(?:Error|Exception)(?::.*)?)")
# A wrapper's exception says only that something else failed.
_SECOND_HAND = re.compile(r"CalledProcessError|BackendException")
_COMPLAINTS = (
    re.compile(r"\b(?:error|fatal)(?: \w+)?:|^ERROR\b|: (?:command )?not found$|: No such file", re.I),
    re.compile(r"\b(?:error|fail|failed|failure)\b", re.I),
)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def first_line(text: str) -> str:
    return _shortened(without_colour(text).strip().partition("\n")[0].rstrip())


def telling_line(output: str) -> str:
    """Give the last Python exception, else the first complaint (a compiler's), else the last line."""
    lines = [_shortened(line.strip()) for line in without_colour(output).splitlines()]
    lines = [line for line in lines if line and not line.startswith("ERROR: usage:")]
    for line in reversed(lines):
        if (found := _EXCEPTION.fullmatch(line)) and not _SECOND_HAND.search(line):
            return found[1]
    for pattern in _COMPLAINTS:
        for line in lines:
            if pattern.search(line):
                return line
    return lines[-1] if lines else ""


def _shortened(line: str) -> str:
    """Mark the cut, which also lets the redactor recognize a secret that it has halved."""
    return line if len(line) <= MAX_MESSAGE_CHARACTERS else line[: MAX_MESSAGE_CHARACTERS - 3] + "..."


def describe_exit(status: int) -> str:
    """Say how a process ended, as a predicate such as "was killed by SIGSEGV"."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def describe_seconds(seconds: float) -> str:
    return f"{seconds / 60:g} min" if seconds >= 60 else f"{seconds:g} s"
