"""Finds the valid word closest to a mistyped one, for "did you mean" messages."""

from collections.abc import Iterable
from difflib import get_close_matches

# difflib is quadratic in a word's length, and the word may come from anyone's comment.
_MAX_LENGTH = 200
# difflib takes about 1 ms to compare two test ids, and there may be thousands. So it gets only a shortlist:
# the choices that share the most three-letter samples with the word.
_SHORTLIST = 25
_SAMPLES = 20


def nearest(word: str, choices: Iterable[str], *, cutoff: float = 0.5) -> str | None:
    """Return the choice most like `word`, ignoring case, or None if none reaches the similarity `cutoff`."""
    word = word.lower()
    step = max(len(word) // _SAMPLES, 1)
    samples = {word[start : start + 3] for start in range(0, len(word), step)}

    def rank(choice: str) -> tuple[int, int, str]:
        shared = sum(map(choice.lower().__contains__, samples))
        return -shared, abs(len(choice) - len(word)), choice

    by_lower = {choice.lower(): choice for choice in sorted(set(choices), key=rank)[:_SHORTLIST]}
    found = get_close_matches(word[:_MAX_LENGTH], by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None
