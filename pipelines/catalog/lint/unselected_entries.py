"""Finds the entries that no stage selects, and so never run."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from pipelines.catalog.findings import error, quoted
from pipelines.catalog.formats.conditions import stage_facts
from pipelines.catalog.formats.lists import Block
from pipelines.catalog.model import Entry, Finding, Stage, StageTable
from pipelines.catalog.stage_contents import Catalog
from pipelines.suggest import nearest

_MAX_REASONS = 3


class UnselectedEntry(NamedTuple):
    list_name: str
    entry: Entry
    why: str
    fix: str = "add a stage or remove the entry"

    @property
    def message(self) -> str:
        return f"{quoted(self.entry.text)} runs in no stage: {self.why}; {self.fix}"


def unselected_entries(catalog: Catalog) -> list[UnselectedEntry]:
    stages: dict[str, list[Stage]] = {}
    for stage in catalog.table.stages:
        if stage.list is not None:
            stages.setdefault(stage.list, []).append(stage)
    found = []
    for name, test_list in catalog.lists.items():
        # Compare blocks by identity: one line of flow-style YAML can hold several.
        selected = {id(block) for stage in stages.get(name, ()) for block in catalog.blocks(stage)}
        for block in test_list.blocks:
            if id(block) not in selected and block.entries:
                why = _why_unselected(name, block, stages)
                found += [UnselectedEntry(name, entry, why) for entry in block.entries]
    for test_list in catalog.misplaced:
        fix = "a list is a `.yml` file directly in the `test-db/` folder of the other lists"
        entries = (entry for block in test_list.blocks for entry in block.entries)
        found += [UnselectedEntry(test_list.name, entry, "this file is not read", fix) for entry in entries]
    return found


def newly_unselected(catalog: Catalog, *, before: Catalog) -> list[UnselectedEntry]:
    """Find the unselected entries that a change adds, or that a stage selected before the change."""
    now, earlier = unselected_entries(catalog), unselected_entries(before)
    # Compare counts, so that renaming or moving a list whose entries already ran nowhere adds none.
    increased = Counter(one.entry.text for one in now) - Counter(one.entry.text for one in earlier)
    old_counts = Counter((one.list_name, one.entry.text) for one in earlier)
    new = []
    for one in now:
        old_counts[one.list_name, one.entry.text] -= 1
        if one.entry.text in increased and old_counts[one.list_name, one.entry.text] < 0:
            new.append(one)
    return new


def check_new_entries(catalog: Catalog, *, before: Catalog, proposed: StageTable) -> list[Finding]:
    """Return an error for each entry that a change leaves in no stage, even under its `proposed` table."""
    new = newly_unselected(catalog, before=before)
    still = {one.entry.source for one in unselected_entries(replace(catalog, table=proposed))} if new else ()
    return [error(one.entry.source, one.message) for one in new if one.entry.source in still]


def _why_unselected(name: str, block: Block, stages: dict[str, list[Stage]]) -> str:
    if name not in stages:
        near = nearest(name, stages, cutoff=0.8)
        return f"no stage has the list {name}" + (f" (did you mean {quoted(near)}?)" if near else "")
    stages_with_facts = ((stage, stage_facts(stage)) for stage in stages[name][:_MAX_REASONS])
    reasons = (
        f"{stage.name} has {key} {facts[key][0]}"
        for stage, facts in stages_with_facts
        if (key := block.condition.failing_key(facts))
    )
    where = f"line {block.source.line}: {', '.join(reasons)}"
    return f"no stage with the list {name} meets the condition ({where})"
