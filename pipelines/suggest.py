"""The right word nearest to a wrong one."""

from collections.abc import Iterable
from difflib import get_close_matches

# Comparing is quadratic in a word's length, and the word may be a stranger's.
_MAX_LENGTH = 200


def nearest(word: str, choices: Iterable[str], *, cutoff: float = 0.5) -> str | None:
    """Give the choice most like `word`, ignoring case, or None when none is as alike as `cutoff`."""
    by_lower = {choice.lower(): choice for choice in choices}
    found = get_close_matches(word.lower()[:_MAX_LENGTH], by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None
