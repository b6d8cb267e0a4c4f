"""Which of the tests that an entry collects are wanted, given its filter and whether it is a probe."""

from .matching import covers, normal_id, selected, waiver_for
from .protocol import EntrySpec


def wants_test(entry: EntrySpec, test_id: str) -> bool:
    only = entry.only
    if only and not selected(test_id, only):
        return False
    if only and only.ids and not any(covers(wanted, test_id) for wanted in only.ids):
        return False
    return not entry.probe or waiver_for(test_id, entry.text, entry.waivers) is not None


def wants_uncollected(entry: EntrySpec, node_id: str) -> bool:
    """Say whether a file or folder that could not be collected might have held a wanted test."""
    if entry.only and entry.only.ids and not any(may_reach(wanted, node_id) for wanted in entry.only.ids):
        return False
    patterns = (rule.pattern for rule in entry.waivers)
    return not entry.probe or any(p == entry.text or may_reach(p, node_id) for p in patterns)


def may_reach(pattern: str, node_id: str) -> bool:
    """Say whether the pattern covers the node, or could cover something inside it."""
    start, wildcard, _ = normal_id(pattern).partition("*")
    return covers(pattern, node_id) or covers(node_id, start) or bool(wildcard and node_id.startswith(start))
