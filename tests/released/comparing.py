"""Compares today's answers with a release's."""

import math

from tests.released.archive import DATA

RELEASES = sorted(path.name for path in DATA.iterdir())


def losses(old, new, place=""):
    """List where `new` lacks or changes something in `old`. A mapping may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = []
        for key in old:
            found += (
                losses(old[key], new[key], f"{place}/{key}") if key in new else [f"{place}/{key} is gone"]
            )
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return losses(dict(enumerate(old)), dict(enumerate(new)), place)
    # A database may add up seconds in another order.
    same = math.isclose(old, new) if isinstance(old, float) and isinstance(new, float) else old == new
    return [] if same else [f"{place} was {old!r:.300}, and is {new!r:.300}"]
