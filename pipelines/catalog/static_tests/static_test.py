"""A test as far as it is known without running pytest, and what can be said of it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipelines.catalog.waivers.entry_overlap import may_be_in_model, may_cover, wholly_in_model
from pipelines.worker.protocol.matching import covers, in_model, mentions, pattern_pieces

_TOKEN = re.compile(r"\w+")


class StaticTest(NamedTuple):
    """One exact test, or with `words` set, a node whose tests' whole ids only pytest knows.

    Questions are answered True for all of its tests, False for none, and None for perhaps some.
    """

    id: str
    # In lower case, the source's words from which the rest of the ids is made.
    words: str | None = None
    # Not just the parameters are unknown: so are the tests inside.
    unread: bool = False
    # The parameters come from outside the source, such as a folder's listing.
    computed: bool = False

    def mentioned_by(self, pattern: str) -> bool | None:
        if mentions(pattern, self.id):
            return True
        return None if self._may_spell(pattern.lower().replace("*", " ").split()) else False

    def in_model(self, patterns: Sequence[str]) -> bool | None:
        if self.words is None:
            return in_model(self.id, patterns)
        if wholly_in_model(self.id, patterns):
            return True
        possible = (pattern.lower() for pattern in patterns if may_be_in_model(self.id, [pattern]))
        return None if any(self.computed or self._may_spell(one.split("*")) for one in possible) else False

    def covered_by(self, pattern: str) -> bool | None:
        if covers(pattern, self.id):
            return True
        if self.words is None or not may_cover(pattern, self.id):
            return False
        # A pattern that starts anywhere fits every open node in theory, so it needs the source's support.
        pieces = pattern_pieces(pattern)
        floating = not pieces[0].startswith(self.id) and not self.computed
        return False if floating and not self._may_spell(map(str.lower, pieces)) else None

    def _may_spell(self, pieces: Iterable[str]) -> bool:
        return self.words is not None and all(self._may_hold(piece, self.words) for piece in pieces)

    def _may_hold(self, piece: str, words: str) -> bool:
        own = self.id.lower()
        if piece in own:
            return True
        head, bracket, _ = piece.partition("[")
        if head and not self.unread and (bracket or "::" in head or ".py" in head):
            # Whoever names the function knows its parameters better than its source tells them.
            return bool(bracket) and own.endswith(head)
        tokens = _TOKEN.findall(piece)
        return all(token in own or spelled(token, words, alone=len(tokens) == 1) for token in tokens)


def spelled(token: str, words: str, *, alone: bool = False) -> bool:
    """Say whether a parameter's text could be put together from these words and from numbers."""
    if token in words:
        return True
    if token.isdigit():
        return bool(words) and not alone
    if token.startswith("test"):
        return False
    parts = [part for part in re.split(r"[_\d]+", token) if part]
    # A letter or two beside a number, as in `20b` or `tp4`, is in any text and so is no evidence.
    return any(len(part) > 2 for part in parts) and all(part in words for part in parts)


def tokens_of(pattern: str) -> list[str]:
    return _TOKEN.findall(pattern.lower())
