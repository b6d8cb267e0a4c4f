"""Finds misspelled list names, condition keys and condition values, by comparing with the stage table."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from pipelines.catalog.findings import did_you_mean, error, quoted, warning
from pipelines.catalog.formats.conditions import CONDITION_KEYS, USUAL_VALUES, stage_facts
from pipelines.catalog.model import Finding
from pipelines.catalog.stage_contents import Catalog

# Any key or value is allowed, so only one this similar to a known one is reported as a typo.
_TYPO_SIMILARITY = 0.8


def check_conditions(catalog: Catalog) -> Iterator[Finding]:
    yield from _check_names(catalog)
    yield from _check_keys(catalog)
    yield from _check_values(catalog)


def _check_names(catalog: Catalog) -> Iterator[Finding]:
    used = {stage.list for stage in catalog.table.stages if stage.list}
    by_alphanumeric = {_alphanumeric(name): name for name in used}
    for name, test_list in catalog.lists.items():
        if name not in used and (meant := by_alphanumeric.get(_alphanumeric(name))):
            problem = f"no stage has the list {quoted(name)}"
            yield error(test_list.source, f"{problem}; did you mean {quoted(meant)}?")


def _check_keys(catalog: Catalog) -> Iterator[Finding]:
    """Warn of misspelled keys. They hide no test, since an unknown key matches every stage."""
    facts = (key.lower() for platform in catalog.table.platforms.values() for key in platform.facts)
    known = {*CONDITION_KEYS, *facts}
    for block in catalog.all_blocks():
        for key in (*block.condition.terms, *block.condition.ranges, *block.condition.wildcards):
            if key not in known and (fix := did_you_mean(key, known, cutoff=_TYPO_SIMILARITY)):
                yield warning(block.source, f"no stage has the key {quoted(key)}, so it holds for all{fix}")


def _check_values(catalog: Catalog) -> Iterator[Finding]:
    known: dict[str, set[str]] = defaultdict(set)
    for stage in catalog.table.stages:
        for key, values in stage_facts(stage).items():
            known[key].update(values, USUAL_VALUES.get(key, ()))
    for block in catalog.all_blocks():
        for key, sources in (*block.condition.terms.items(), *block.condition.wildcards.items()):
            for value, source in sources.items():
                is_wildcard = _is_glob(value) and value not in block.condition.terms.get(key, ())
                is_unknown = key in known and value not in known[key] and not is_wildcard
                if is_unknown and (fix := _fix(key, value, known[key])):
                    yield error(source, f"no stage has the {key} {quoted(value)}{fix}")


def _fix(key: str, value: str, known: set[str]) -> str:
    """Suggest a fix for a value that no stage has, or return "" if a future stage might have it."""
    if _is_glob(value):
        return "; a pattern belongs under `wildcards`"
    if not known.isdisjoint(parts := re.split(r"\s*[,|]\s*|\s+or\s+", value)):
        return f"; write several values as [{', '.join(parts)}]"
    if key in USUAL_VALUES:
        return did_you_mean(_alphanumeric(value), known, cutoff=_TYPO_SIMILARITY)
    # Real GPU names and versions differ by one digit, so here only different punctuation counts as a typo.
    same = [
        one for one in sorted(known) if _alphanumeric(one) == _alphanumeric(value) and not one[:1].isdigit()
    ]
    return f"; did you mean {quoted(same[0])}?" if same else ""


def _is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def _alphanumeric(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).lower())
