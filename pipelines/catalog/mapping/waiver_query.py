"""`stagebot waivers`: finds the waivers in force for an SM, a model, a stage or a test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pipelines.catalog.formats.entries import excludes
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.waivers.applies_to_entry import named_id, names_whole_entry, unescaped
from pipelines.catalog.waivers.applies_to_stage import in_force_on, sms_in_scope
from pipelines.worker.protocol.matching import holds, in_model, mentions, normal_id, path_of


@dataclass
class WaiverQuery:
    """The waivers that meet all the given conditions. A condition left as None is ignored.

    A `test` that does not begin with a known path is a pattern, as for `stagebot map --tests`.
    """

    mapper: Mapper
    sm: int | None = None
    model: str | None = None
    stages: Sequence[Stage] | None = None
    test: str | None = None

    def __post_init__(self) -> None:
        self.test = self.test and normal_id(self.test)

    def waivers(self) -> list[Waiver]:
        """Return the waivers in file order. If several cover one test, the last one wins."""
        return [waiver for waiver in self.mapper.catalog.waivers if self._matches(waiver)]

    def stages_of(self, waiver: Waiver) -> list[Stage]:
        """Return the queried stages in which the waiver covers a test."""
        return list({stage.name: stage for stage, _ in self._uses[waiver.source.line]}.values())

    @cached_property
    def _uses(self) -> dict[int, list[tuple[Stage, Entry]]]:
        """The stages and entries in which each waiver covers a queried test, by the waiver's line."""
        uses = defaultdict(list)
        for stage in self.stages or self.mapper.catalog.table.stages:
            for entry in self.mapper.catalog.entries(stage) if self.sm in (None, stage.platform.sm) else ():
                nodes = self._nodes(entry)
                for waiver in self.mapper.catalog.waivers_on(stage, entry) if nodes else ():
                    if self.mapper.touches(waiver, entry, nodes):
                        uses[waiver.source.line].append((stage, entry))
        return uses

    @cached_property
    def _by_pattern(self) -> dict[Entry, tuple[str, ...]] | None:
        """The nodes that `test` matches in each entry if it is a pattern, or None if it is an id."""
        catalog, path = self.mapper.catalog, path_of(self.test or ".")
        paths = {path_of(target) for entry in catalog.listed() for target in (entry.text, *entry.targets)}
        paths.update(path_of(named) for waiver in catalog.waivers if (named := named_id(waiver.entry)))
        if any(holds(path, one) or holds(one, path) for one in paths - {"."}):
            return None
        if self.test is None or self.mapper.test_finder.test_files(path) is not None:
            return None
        hits = self.mapper.search(catalog.table.stages, [self.test])
        return {hit.entry: hit.match.nodes for hit in hits if not hit.match.unlikely}

    def _nodes(self, entry: Entry) -> Sequence[str]:
        """Return the entry's nodes that the query is about."""
        if not self.test or self.test == entry.text:
            return entry.targets
        if self._by_pattern is not None:
            return self._by_pattern.get(entry, ())
        if any(holds(target, self.test) for target in entry.targets):
            return () if excludes(entry, self.test) else (self.test,)
        return [target for target in entry.targets if holds(self.test, target)]

    def _matches(self, waiver: Waiver) -> bool:
        if self.sm is not None and not self._applies_on_sm(waiver, self.sm):
            return False
        if self.stages is not None and not self._uses[waiver.source.line]:
            return False
        if self.test and not (self._uses[waiver.source.line] or self._names_test(waiver, self.test)):
            return False
        return self.model is None or self._concerns_model(waiver, self.model)

    def _applies_on_sm(self, waiver: Waiver, sm: int) -> bool:
        return in_force_on(waiver, sm, sms_in_scope(waiver, self.mapper.catalog.table.stages))

    @cached_property
    def _touching_pattern(self) -> set[Waiver]:
        return {
            waiver
            for entry, nodes in (self._by_pattern or {}).items()
            for waiver in self.mapper.catalog.waivers_touching(entry)
            if self.mapper.touches(waiver, entry, nodes)
        }

    def _names_test(self, waiver: Waiver, node_id: str) -> bool:
        """Return whether the waiver would cover the test if some stage ran it."""
        if self._by_pattern is not None:
            return mentions(node_id, waiver.entry) or waiver in self._touching_pattern
        if names_whole_entry(waiver.entry):
            return normal_id(waiver.entry) == node_id
        if waiver.model is None and holds(node_id, unescaped(waiver.entry)):
            return True
        return self.mapper.touches(waiver, Entry(text="", targets=(node_id,)), [node_id])

    def _concerns_model(self, waiver: Waiver, model: str) -> bool:
        mapper = self.mapper
        patterns = mapper.catalog.table.models[model]
        names_model = waiver.entry == "*" or in_model(unescaped(waiver.entry), patterns)
        if waiver.is_for_model(model) or (waiver.model is None and names_model):
            return True
        return any(
            test.in_model(patterns) is not False
            and mapper.excuses_in_model(waiver, entry, test, model) is not False
            for entry in dict.fromkeys(entry for _, entry in self._uses[waiver.source.line])
            for test in mapper.tests(entry, self._nodes(entry))
        )
