"""Jenkins label expressions. A label can come from a pull request, so it is validated before use."""

import re
from collections.abc import Iterable

_MAX_LENGTH = 500
_NAME = re.compile(r"\w(?:[\w.+/:=@]|-(?!>))*")
# A valid expression, once each name has been replaced by `n`.
_SHAPE = re.compile(r"[ !(]*n[ )]*(?:(?:&&|\|\|)[ !(]*n[ )]*)*")


def label_problem(label: str) -> str | None:
    """Return an error for a label that could escape the brackets that the Jenkinsfile puts around it."""
    depth = 0
    for character in label[:_MAX_LENGTH]:
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
    if len(label) <= _MAX_LENGTH and depth == 0 and _SHAPE.fullmatch(_NAME.sub("n", label)):
        return None
    return f"the label {label[:80]!r} is not made of names, !, &&, || and matching brackets"


def avoiding(label: str, nodes: Iterable[str]) -> str:
    """Narrow a label, which may be empty, to the agents that are not among `nodes`."""
    # Jenkins allows neither of these characters in an agent's name.
    others = [f'!"{node}"' for node in nodes if node.isprintable() and node and not {'"', "\\"} & set(node)]
    return " && ".join([f"({label})", *others] if label else others) if others else label
