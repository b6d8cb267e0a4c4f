"""Finds the file and line of a failure: the innermost frame of its traceback that is in the repository."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .protocol.matching import function_of, path_of
from .protocol.outcomes import Attempt
from .protocol.tests_root import repository_path

# A frame as Python prints it, also in an exception group or in pytest's error lines; or as pytest prints it.
_FRAME = re.compile(
    r'^(?:E(?= ))?[ |]*File "([^"\n]+)", line (\d{1,9})\b|^([^\s:>][^:\n]*):(\d{1,9})(?::|$)', re.MULTILINE
)
# faulthandler prints a stack for each thread, innermost frame first. The one that runs the test comes last.
_STACK_DUMP = re.compile(r"\(most recent call first\):$", re.MULTILINE)
_INSTALLED = {"site-packages", "dist-packages"}
_IN_MESSAGE = re.compile(r"(.*) \(at (.+):(\d{1,9})\)")


def find_location(traceback: str, checkout: Path) -> tuple[str, int] | None:
    """Return a path from the repository's root and a line, or None if no frame is in the repository."""
    before, *stacks = _STACK_DUMP.split(traceback)
    frames = [frame for stack in reversed(stacks) for frame in _frames(stack)]
    root = Path(os.path.realpath(checkout))
    for name, line in [*frames, *reversed(list(_frames(before)))]:
        path = Path(os.path.realpath(root / name))
        # `is_file` alone would raise for a name that is too long.
        if line and path.is_relative_to(root) and os.access(path, os.F_OK) and path.is_file():
            inside = path.relative_to(root)
            # A virtual environment may be inside the checkout.
            if _INSTALLED.isdisjoint(inside.parts):
                return inside.as_posix(), line
    return None


def with_location(attempt: Attempt, checkout: Path, tests_root: str) -> Attempt:
    """Locate a failure that has no location yet, by its details or else at the test's definition."""
    report = attempt.report
    if report.outcome != "failed" or report.path:
        return attempt
    path, line = find_location(report.details, checkout) or _definition(report.id, checkout, tests_root)
    return replace(attempt, report=replace(report, path=path, line=line))


def add_location(message: str, output: str, checkout: Path) -> str:
    """Append the location to the message of an entry's error, which has no fields for it."""
    found = find_location(output, checkout)
    return f"{message} (at {found[0]}:{found[1]})" if found else message


def split_location(message: str) -> tuple[str, str, int]:
    """Undo `add_location`: return the message, the path and the line."""
    found = _IN_MESSAGE.fullmatch(message)
    return (found[1], found[2], int(found[3])) if found else (message, "", 0)


def _frames(text: str) -> Iterator[tuple[str, int]]:
    for found in _FRAME.finditer(text):
        name = found[1] or found[3]
        if "\0" not in name:
            yield name, int(found[2] or found[4])


def _definition(test: str, checkout: Path, tests_root: str) -> tuple[str, int]:
    """Return a test's file, and the line that defines it. That is 1 for a whole file or an inherited test."""
    path = os.path.normpath(repository_path(tests_root, path_of(test)))
    try:
        source = (checkout / path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return "", 0
    position = 0
    for name in function_of(test).split("::")[1:]:
        found = re.compile(rf"\b(?:def|class) +{re.escape(name)}\b").search(source, position)
        position = found.start() if found else position
    return path, source.count("\n", 0, position) + 1
