"""Finds where a line of the tested merge is in the pull request's head, on which GitHub shows annotations."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bot.forges.base import Annotation
from pipelines.git import Git

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def moved(git: Git, annotations: Sequence[Annotation], *, tested: str, shown: str) -> list[Annotation]:
    """Return the annotations with the lines of `shown`. If git has lost a commit, they stay as they are."""
    options = ("--literal-pathspecs", "diff-tree", "--patch", "--unified=0", tested, shown, "--")
    diffs = {path: git.ask(*options, path) or "" for path in {annotation.path for annotation in annotations}}
    return [replace(one, line=_line_after(diffs[one.path], one.line)) for one in annotations]


def _line_after(diff: str, line: int) -> int:
    """Return a line's number after the diff. A line that it removes maps to the line before."""
    shift = 0
    for hunk in _HUNK.findall(diff):
        start, removed, new_start, added = (int(number or 1) for number in hunk)
        # An insertion comes after the line `start`.
        if line < start + (not removed):
            break
        if line < start + removed:
            return max(1, new_start)
        shift += added - removed
    return line + shift
