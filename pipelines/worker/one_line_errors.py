"""One-line error messages: from a program's output, its exit status or a time limit."""

import re
import signal

from .printable import without_escapes

MAX_MESSAGE_CHARACTERS = 500

_EXCEPTION = re.compile(r"(?:E\s+)?((?:\w+\.)*\w*(?:Error|Exception)(?::.*)?)")
# A wrapper's exception says only that something else failed.
_WRAPPER_EXCEPTION = re.compile(r"CalledProcessError|BackendException")
_ERROR_LINES = (
    re.compile(r"\b(?:error|fatal)(?: \w+)?:|^ERROR\b|: (?:command )?not found$|: No such file", re.I),
    re.compile(r"\b(?:error|fail|failed|failure)\b", re.I),
)


def first_line(text: str) -> str:
    return _shortened(without_escapes(text).strip().partition("\n")[0].rstrip())


def find_error_line(output: str) -> str:
    """Return the last Python exception, else the first error message, else the last line."""
    lines = [_shortened(line.strip()) for line in without_escapes(output).splitlines()]
    lines = [line for line in lines if line and not line.startswith("ERROR: usage:")]
    for line in reversed(lines):
        if (found := _EXCEPTION.fullmatch(line)) and not _WRAPPER_EXCEPTION.search(line):
            return found[1]
    for pattern in _ERROR_LINES:
        for line in lines:
            if pattern.search(line):
                return line
    return lines[-1] if lines else ""


def _shortened(line: str) -> str:
    """Truncate with "...", which also tells the redactor that a secret may have been cut there."""
    return line if len(line) <= MAX_MESSAGE_CHARACTERS else line[: MAX_MESSAGE_CHARACTERS - 3] + "..."


def describe_exit(status: int) -> str:
    """Describe an exit status, for example as "was killed by SIGSEGV"."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def describe_seconds(seconds: float) -> str:
    return f"{seconds / 60:g} min" if seconds >= 60 else f"{seconds:g} s"
