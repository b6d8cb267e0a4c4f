"""Matches test ids against patterns. The commands, the planner and the worker all use it, so they agree."""

from collections.abc import Sequence

from .spec_and_report import TestFilter, WaiverRule

# A prefix for a waiver's test id that makes every `*` in it an ordinary character. A backslash cannot be the
# escape: pytest's ids contain backslashes, so `\\*` already means a backslash and then anything.
LITERAL = "literal:"


def wildcard_match(pattern: str, text: str) -> bool:
    """Return whether the whole text matches, case-sensitively. `*` is the only wildcard."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    end = len(first)
    # The leftmost match of each piece is always the best, so no backtracking is needed.
    for piece in middle:
        end = text.find(piece, end)
        if end < 0:
            return False
        end += len(piece)
    return text.startswith(first) and text.endswith(last, end)


def escape_id(node_id: str) -> str:
    """Return the waiver pattern that names exactly this test, or this file, class or function."""
    return LITERAL + node_id if "*" in node_id else node_id


def pattern_pieces(pattern: str) -> list[str]:
    """Split a waiver's pattern at its wildcards. Without any, the one piece is the id that it names."""
    if pattern.startswith(LITERAL):
        return [normal_id(pattern.removeprefix(LITERAL))]
    return normal_id(pattern).split("*")


def path_of(node_id: str) -> str:
    """Return the file or folder of a target or a test id."""
    return node_id.partition("::")[0]


def function_of(test: str) -> str:
    """Return a test's id without its parameters."""
    path, separator, names = test.partition("::")
    return path + separator + names.partition("[")[0]


def containers(node_id: str) -> list[str]:
    """List the folders, file, classes and function that hold a node, outermost first, then the node."""
    path, separator, rest = node_id.partition("::")
    parts = path.split("/")
    found = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
    if separator:
        # Parameters may contain `/` and `::`, which are not separators there.
        names, bracket, _ = rest.partition("[")
        for name in names.split("::"):
            found.append(f"{found[-1]}::{name}")
        if bracket:
            found.append(node_id)
    return found


def normal_id(node_id: str) -> str:
    """Drop a leading `./` and a folder's trailing slash. The tests root itself is `.`."""
    while node_id.startswith("./"):
        node_id = node_id[2:]
    return node_id if "::" in node_id else node_id.rstrip("/") or "."


def holds(holder: str, node_id: str) -> bool:
    """Return whether `holder` is the node, or a folder, file, class or function containing it."""
    holder = normal_id(holder)
    return holder == "." or (node_id.startswith(holder) and holder in containers(node_id))


def covers(pattern: str, node_id: str) -> bool:
    """Like `holds`, but for a waiver's pattern, which may have wildcards."""
    pieces = pattern_pieces(pattern)
    if len(pieces) == 1:
        return holds(pieces[0], node_id)
    pattern = "*".join(pieces)
    matches_start = wildcard_match(f"{pattern}*", node_id)
    return matches_start and any(wildcard_match(pattern, holder) for holder in containers(node_id))


def in_model(test_id: str, model_patterns: Sequence[str]) -> bool:
    """Return whether the id matches one of a model's patterns, ignoring case. True if there are none."""
    lowered = test_id.lower()
    return not model_patterns or any(wildcard_match(pattern.lower(), lowered) for pattern in model_patterns)


def mentions(pattern: str, text: str) -> bool:
    """Return whether every blank-separated piece of the pattern occurs in the text, ignoring case."""
    return all(wildcard_match(f"*{piece}*", text.lower()) for piece in pattern.lower().split())


def waiver_for(test_id: str, entry_text: str, rules: Sequence[WaiverRule]) -> WaiverRule | None:
    """Return the last waiver that covers this test of this entry, or None."""
    for rule in reversed(rules):
        named = rule.pattern == entry_text or covers(rule.pattern, test_id)
        if named and in_model(test_id, rule.model_patterns):
            return rule
    return None


def selected(test_id: str, only: TestFilter) -> bool:
    named = not only.patterns or any(mentions(pattern, test_id) for pattern in only.patterns)
    return named and in_model(test_id, only.model_patterns)
