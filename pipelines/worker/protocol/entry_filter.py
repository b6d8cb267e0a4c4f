"""Decides which of an entry's collected tests run, given its filter and whether it is a waiver probe."""

from .matching import covers, holds, pattern_pieces, selected, waiver_for
from .spec_and_report import EntrySpec


def wants_test(entry: EntrySpec, test_id: str) -> bool:
    only = entry.only
    if only and not selected(test_id, only):
        return False
    return not entry.probe or waiver_for(test_id, entry.text, entry.waivers) is not None


def wants_uncollected(entry: EntrySpec, node_id: str) -> bool:
    """Return whether a file or folder that could not be collected might have held a wanted test."""
    patterns = (rule.pattern for rule in entry.waivers)
    return not entry.probe or any(p == entry.text or may_cover(p, node_id) for p in patterns)


def may_cover(pattern: str, node_id: str) -> bool:
    """Return whether the pattern covers the node, or could cover something inside it."""
    start, *others = pattern_pieces(pattern)
    return covers(pattern, node_id) or holds(node_id, start) or bool(others and node_id.startswith(start))
