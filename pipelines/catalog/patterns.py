"""Gitignore-style patterns over many paths."""

import re
from collections.abc import Sequence

from pathspec import PathSpec

_NOT_LITERAL = re.compile(r"\[.*\]|\\.|[*?/!\s\[\]]")


def matching(patterns: Sequence[str], paths: Sequence[str]) -> set[str]:
    """Give the paths that the patterns match. A later `!pattern` takes back what an earlier one matched."""
    found: set[str] = set()
    for pattern in patterns:
        # A substring test is some fifty times cheaper than the pattern's regular expression.
        literal = max(_NOT_LITERAL.split(pattern), key=len)
        candidates = [path for path in paths if literal in path]
        for compiled in PathSpec.from_lines("gitignore", [pattern]).patterns:
            if compiled.include is None:
                continue
            hits = {path for path in candidates if compiled.match_file(path)}
            found = found | hits if compiled.include else found - hits
    return found
