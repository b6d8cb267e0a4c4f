"""The catalog: which entries each stage runs, and which waivers apply to them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from pipelines.catalog.findings import did_you_mean, quoted
from pipelines.catalog.formats.conditions import stage_facts
from pipelines.catalog.formats.lists import Block, TestList
from pipelines.catalog.model import Entry, Finding, Stage, StageTable, Waiver
from pipelines.catalog.waivers.applies_to_entry import WaiverIndex, may_be_in_model, wholly_in_model
from pipelines.catalog.waivers.applies_to_stage import in_scope
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import covers
from pipelines.worker.protocol.spec_and_report import EntrySpec, WaiverRule


@dataclass(kw_only=True)
class Catalog:
    """A stage table with its test lists and waivers."""

    table: StageTable
    lists: Mapping[str, TestList]
    waivers: tuple[Waiver, ...] = ()
    # Lists in files that are ignored because they have the wrong folder or extension.
    misplaced: tuple[TestList, ...] = ()
    # The problems found while parsing the files.
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        self._index = WaiverIndex(self.waivers)
        self._models = {name.lower(): patterns for name, patterns in self.table.models.items()}
        # Planning and linting ask about the same stage or entry many times.
        self.entries = cache(self._find_entries)
        self.waivers_touching = cache(self._find_waivers)

    def all_blocks(self) -> Iterator[Block]:
        return (block for test_list in self.lists.values() for block in test_list.blocks)

    def listed(self) -> Iterator[Entry]:
        """Yield every entry of every list, whether or not a stage runs it."""
        return (entry for block in self.all_blocks() for entry in block.entries)

    def blocks(self, stage: Stage) -> list[Block]:
        """Return the blocks of the stage's list whose conditions it meets."""
        if stage.list is None or stage.list not in self.lists:
            return []
        query = stage_facts(stage)
        return [
            block for block in self.lists[stage.list].blocks if block.condition.failing_key(query) is None
        ]

    def _find_entries(self, stage: Stage) -> tuple[Entry, ...]:
        """Return the stage's entries in list order, without repeats. A `run` command counts as one entry."""
        if stage.run is not None:
            return (Entry(text=stage.name, timeout_minutes=stage.timeout_minutes, source=stage.source),)
        by_text: dict[str, Entry] = {}
        for block in self.blocks(stage):
            for entry in block.entries:
                by_text.setdefault(entry.text, entry)
        return tuple(by_text.values())

    def _find_waivers(self, entry: Entry) -> list[Waiver]:
        """Return the waivers that may cover some of the entry's tests on any stage, in file order."""
        found = set()
        for position, node in self._index.overlaps(entry):
            patterns = self.model_patterns(self.waivers[position])
            if patterns is not None and may_be_in_model(node, patterns):
                found.add(position)
        return [self.waivers[position] for position in sorted(found)]

    def waivers_on(self, stage: Stage, entry: Entry) -> tuple[Waiver, ...]:
        """Return the waivers that may cover some of the entry's tests on this stage, in file order."""
        if stage.run is not None or not self.waivers:
            return ()
        return tuple(waiver for waiver in self.waivers_touching(entry) if in_scope(waiver, stage))

    def model_patterns(self, waiver: Waiver) -> tuple[str, ...] | None:
        """Return the patterns of the waiver's model: () if it names none, None if the model is unknown."""
        return () if waiver.model is None else self._models.get(waiver.model.lower())

    def rule(self, waiver: Waiver) -> WaiverRule | None:
        """Convert a waiver to the worker's form. Return None if its model is unknown: it waives nothing."""
        model_patterns = self.model_patterns(waiver)
        if model_patterns is None:
            return None
        return WaiverRule(
            pattern=waiver.entry,
            marker=waiver.marker,
            reason=waiver.reason,
            model_patterns=model_patterns,
            error=waiver.error,
        )

    def spec(self, stage: Stage, entry: Entry) -> EntrySpec:
        """Convert an entry, with its waivers on this stage, to the worker's form."""
        return EntrySpec(
            text=entry.text,
            targets=entry.targets,
            options=entry.options,
            timeout_seconds=entry.timeout_minutes * 60,
            isolated=entry.isolated,
            within=entry.within,
            rest=entry.rest,
            waivers=tuple(filter(None, map(self.rule, self.waivers_on(stage, entry)))),
        )

    def covers_whole(self, waiver: Waiver, entry: Entry, node_id: str) -> bool:
        """Return whether the waiver certainly covers every test that the entry has in this node."""
        model_patterns = self.model_patterns(waiver)
        named = waiver.entry == entry.text or covers(waiver.entry, node_id)
        return named and model_patterns is not None and wholly_in_model(node_id, model_patterns)

    def wholly_waived(self, stage: Stage, entry: Entry) -> Waiver | None:
        """Return a skipping waiver if all of the entry's tests are certainly skipped, else None."""
        unwaived = entry.targets
        for waiver in reversed(self.waivers_on(stage, entry)):
            # The last waiver for a test wins, so an XFAIL overrides an earlier SKIP.
            if not waiver.skips:
                return None
            unwaived = tuple(target for target in unwaived if not self.covers_whole(waiver, entry, target))
            if not unwaived:
                return waiver
        return None

    def model_named(self, name: str) -> str:
        """Return a model's name as the table spells it. Raise InputError if there is no such model."""
        for model in self.table.models:
            if model.lower() == name.lower():
                return model
        models = ", ".join(self.table.models) or "none"
        fix = did_you_mean(name, self.table.models) or f"; the stage table's models are: {models}"
        raise InputError(f"unknown model {quoted(name)}{fix}")
