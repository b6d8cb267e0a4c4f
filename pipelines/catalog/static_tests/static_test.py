"""A test as its source shows it, and whether it matches a pattern, a model or a waiver."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipelines.catalog.waivers.applies_to_entry import may_be_in_model, may_cover, wholly_in_model
from pipelines.worker.protocol.matching import covers, in_model, mentions, pattern_pieces


class StaticTest(NamedTuple):
    """One test or, if `words` is set, a group of tests whose ids cannot be read from the source.

    Its methods return True if all of its tests match, False if none does, and None if some may.
    """

    id: str
    # The words in the source that the rest of the ids may be built from, in lower case.
    words: str | None = None
    # Even the names of the tests inside are unknown, as in a file that cannot be parsed.
    unread: bool = False
    # The parameters come from outside the source, such as a folder's listing.
    computed: bool = False

    def mentioned_by(self, pattern: str) -> bool | None:
        if mentions(pattern, self.id):
            return True
        return None if self._may_contain_all(pattern.lower().replace("*", " ").split()) else False

    def in_model(self, patterns: Sequence[str]) -> bool | None:
        if self.words is None:
            return in_model(self.id, patterns)
        if wholly_in_model(self.id, patterns):
            return True
        possible = (pattern.lower() for pattern in patterns if may_be_in_model(self.id, [pattern]))
        some_may = any(self.computed or self._may_contain_all(one.split("*")) for one in possible)
        return None if some_may else False

    def covered_by(self, pattern: str) -> bool | None:
        if covers(pattern, self.id):
            return True
        if self.words is None or not may_cover(pattern, self.id):
            return False
        # A pattern such as `*fp8*` could fit any unknown id, so count it only if its words are in the source.
        pieces = pattern_pieces(pattern)
        unanchored = not pieces[0].startswith(self.id) and not self.computed
        return False if unanchored and not self._may_contain_all(map(str.lower, pieces)) else None

    def _may_contain_all(self, pieces: Iterable[str]) -> bool:
        return self.words is not None and all(self._may_contain(piece, self.words) for piece in pieces)

    def _may_contain(self, piece: str, words: str) -> bool:
        own = self.id.lower()
        if piece in own:
            return True
        head, bracket, _ = piece.partition("[")
        if head and not self.unread and (bracket or "::" in head or ".py" in head):
            # If the pattern names this function with parameters, trust that those parameters exist.
            return bool(bracket) and own.endswith(head)
        tokens = re.findall(r"\w+", piece)
        return all(token in own or can_be_built(token, words, alone=len(tokens) == 1) for token in tokens)


def can_be_built(token: str, words: str, *, alone: bool = False) -> bool:
    """Return whether a token of a parameter id could be built from these words and from numbers.

    `alone` means that the token is the whole pattern. A bare number is then too weak a match.
    """
    if token in words:
        return True
    if token.isdigit():
        return bool(words) and not alone
    if token.startswith("test"):
        return False
    parts = [part for part in re.split(r"[_\d]+", token) if part]
    # One or two letters next to a number, as in `20b` or `tp4`, occur in any source, so they prove nothing.
    return any(len(part) > 2 for part in parts) and all(part in words for part in parts)
