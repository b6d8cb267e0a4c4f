"""Reduces a stage to the entries and tests that `--test` and `--model` select."""

from collections.abc import Sequence

from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Entry, Stage
from pipelines.errors import InputError
from pipelines.worker.protocol.spec_and_report import TestFilter


def filter_entries(
    mapper: Mapper, stage: Stage, *, patterns: Sequence[str], models: Sequence[str]
) -> list[tuple[Entry, TestFilter | None]]:
    """Return the stage's entries that have tests matching one of the patterns and one of the models.

    Each comes with the filter to apply, or None if all its tests match. Raise InputError for an unknown model
    or an empty pattern.
    """
    if not all(pattern.strip() for pattern in patterns):
        raise InputError("a test pattern is empty; give a part of the test's id, such as its name")
    catalog = mapper.catalog
    model_patterns = tuple(one for name in models for one in catalog.table.models[catalog.model_named(name)])
    chosen: dict[str, TestFilter | None] = {}
    only = TestFilter(patterns=tuple(map(mapper.relative, patterns)), model_patterns=model_patterns)
    # A pattern that matches an entry through its options occurs in no test id, so it cannot be the filter.
    named_whole = {hit.entry.text for hit in mapper.search([stage], patterns or ("",)) if hit.match.whole}
    for _, entry, _, match in mapper.search([stage], patterns or ("",), model_patterns):
        if match.whole:
            chosen[entry.text] = None
        elif not match.unlikely:
            by_model = TestFilter(model_patterns=model_patterns)
            chosen.setdefault(entry.text, by_model if entry.text in named_whole else only)
    entries = [entry for entry in catalog.entries(stage) if entry.text in chosen]
    # The rest of a split folder seems to hold its files' tests too.
    split = {entry.named for entry in entries}
    return [
        (entry, chosen[entry.text]) for entry in entries if not (entry.text in split and chosen[entry.text])
    ]
