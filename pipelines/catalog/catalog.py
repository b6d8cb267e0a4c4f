"""What each stage runs, and what is waived there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pipelines.catalog.findings import did_you_mean, quoted
from pipelines.catalog.formats.lists import Block, TestList, query_of
from pipelines.catalog.model import Entry, Finding, Stage, StageTable, Waiver
from pipelines.catalog.waivers.entry_overlap import WaiverIndex, wholly_in_model
from pipelines.catalog.waivers.scopes import in_scope
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import covers
from pipelines.worker.protocol.model import EntrySpec, WaiverRule


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """A stage table with its lists and waivers. `dataclasses.replace` gives one with empty caches."""

    table: StageTable
    lists: Mapping[str, TestList]
    waivers: tuple[Waiver, ...] = ()
    # The lists in files that are not read, because of their folder or their extension.
    misplaced: tuple[TestList, ...] = ()
    # What reading the files found.
    findings: tuple[Finding, ...] = ()

    _entries: dict[Stage, tuple[Entry, ...]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def _index(self) -> WaiverIndex:
        return WaiverIndex(self.waivers, self.table.models)

    def listed(self) -> Iterator[Entry]:
        """Yield every entry of every list, whether or not a stage gets it."""
        return (entry for one in self.lists.values() for block in one.blocks for entry in block.entries)

    def blocks(self, stage: Stage) -> list[Block]:
        """Give the blocks of the stage's list whose conditions it meets."""
        if stage.list is None or stage.list not in self.lists:
            return []
        query = query_of(stage)
        return [block for block in self.lists[stage.list].blocks if block.unmet(query) is None]

    def entries(self, stage: Stage) -> tuple[Entry, ...]:
        """Give the stage's entries in list order, each once. One entry stands for a stage's command."""
        if stage.run is not None:
            return (Entry(text=stage.name, timeout_minutes=stage.timeout_minutes, source=stage.source),)
        if stage not in self._entries:
            by_text: dict[str, Entry] = {}
            for block in self.blocks(stage):
                for entry in block.entries:
                    by_text.setdefault(entry.text, entry)
            self._entries[stage] = tuple(by_text.values())
        return self._entries[stage]

    def waivers_touching(self, entry: Entry) -> list[Waiver]:
        """Give the waivers that can touch the entry's tests, whatever their scope, in file order."""
        return self._index.touching(entry)

    def waivers_on(self, stage: Stage, entry: Entry) -> tuple[Waiver, ...]:
        """Give the waivers in scope on the stage that can touch the entry's tests, in file order."""
        if stage.run is not None or not self.waivers:
            return ()
        return tuple(waiver for waiver in self.waivers_touching(entry) if in_scope(waiver, stage))

    def model_patterns(self, waiver: Waiver) -> tuple[str, ...] | None:
        """Give the patterns of the waiver's model, () if it names none, and None for an unknown one."""
        return self._index.model_patterns(waiver)

    def rule(self, waiver: Waiver) -> WaiverRule | None:
        """Give the waiver as the matcher takes it; None for one of an unknown model, which waives nothing."""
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
        """Give the entry as a worker takes it."""
        return EntrySpec(
            text=entry.text,
            targets=entry.targets,
            options=entry.options,
            timeout_seconds=entry.timeout_minutes * 60,
            isolated=entry.isolated,
            waivers=tuple(filter(None, map(self.rule, self.waivers_on(stage, entry)))),
        )

    def covers_whole(self, waiver: Waiver, entry: Entry, node_id: str) -> bool:
        """Say whether the waiver certainly covers every test that the entry has in this node."""
        model_patterns = self.model_patterns(waiver)
        named = waiver.entry == entry.text or covers(waiver.entry, node_id)
        return named and model_patterns is not None and wholly_in_model(node_id, model_patterns)

    def wholly_waived(self, stage: Stage, entry: Entry) -> Waiver | None:
        """Give a waiver under which certainly none of the entry's tests would run."""
        left = entry.targets
        for waiver in reversed(self.waivers_on(stage, entry)):
            # The last waiver of a test wins, so this one may bring tests back that an earlier one skips.
            if not waiver.skips:
                return None
            left = tuple(target for target in left if not self.covers_whole(waiver, entry, target))
            if not left:
                return waiver
        return None

    def model_named(self, name: str) -> str:
        """Give a model's name as the table spells it. Raises InputError for an unknown one."""
        for known in self.table.models:
            if known.lower() == name.lower():
                return known
        known_ones = ", ".join(self.table.models) or "none"
        fix = did_you_mean(name, self.table.models) or f"; the stage table's models are: {known_ones}"
        raise InputError(f"unknown model {quoted(name)}{fix}")
