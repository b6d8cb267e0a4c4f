"""Which waivers are in force for an SM, a model, a stage or a test, and how much of each model they leave."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from pipelines.catalog.formats.entries import leaves_out
from pipelines.catalog.gpus import sm_of
from pipelines.catalog.mapping.mapper import Mapper
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.static_tests.static_test import StaticTest
from pipelines.catalog.waivers.entry_overlap import named_id, names_whole_entry, unescaped
from pipelines.catalog.waivers.scopes import in_scope, on_sm
from pipelines.worker.protocol.matching import holds, in_model, mentions, normal_id, path_of

State = Literal["covered", "partly waived", "waived", "in no stage"]


class Cell(NamedTuple):
    """A model on an SM; None stands for the CPU."""

    model: str
    sm: int | None
    state: State
    stages: tuple[Stage, ...]
    waivers: tuple[Waiver, ...]


class InForce:
    """The waivers that meet all of the conditions given. A condition left at None restricts nothing.

    A `test` that does not begin with a known path is a pattern, as `stagebot map --tests` takes it.
    """

    def __init__(
        self,
        mapper: Mapper,
        *,
        sm: int | None = None,
        model: str | None = None,
        stages: Sequence[Stage] | None = None,
        test: str | None = None,
    ) -> None:
        self._mapper = mapper
        self._sm = sm
        self._model = model
        self._named = stages
        self._test = test and normal_id(test)

    def waivers(self) -> list[Waiver]:
        """Give them in file order. Where several cover one test, the last decides what happens to it."""
        return [waiver for waiver in self._mapper.catalog.waivers if self._holds(waiver)]

    def stages_of(self, waiver: Waiver) -> list[Stage]:
        """Give the stages, among those asked about, in which the waiver touches a test."""
        return list({stage.name: stage for stage, _ in self._places[waiver.source.line]}.values())

    @cached_property
    def _stages(self) -> list[Stage]:
        stages = self._named or self._mapper.catalog.table.stages
        return [stage for stage in stages if self._sm in (None, stage.platform.sm)]

    @cached_property
    def _places(self) -> dict[int, list[tuple[Stage, Entry]]]:
        places = defaultdict(list)
        touches: dict[tuple[int, str], bool] = {}
        for stage in self._stages:
            for entry in self._mapper.catalog.entries(stage):
                nodes = self._nodes(entry)
                for waiver in self._mapper.catalog.waivers_on(stage, entry) if nodes else ():
                    key = (waiver.source.line, entry.text)
                    if key not in touches:
                        touches[key] = self._mapper.touches(waiver, entry, nodes)
                    if touches[key]:
                        places[waiver.source.line].append((stage, entry))
        return places

    @cached_property
    def _by_pattern(self) -> dict[Entry, tuple[str, ...]] | None:
        """Give the nodes of each entry that the test names as a pattern, or None where it is an id."""
        catalog, path = self._mapper.catalog, path_of(self._test or ".")
        known = {path_of(target) for entry in catalog.listed() for target in (entry.text, *entry.targets)}
        known.update(path_of(named) for waiver in catalog.waivers if (named := named_id(waiver.entry)))
        if any(holds(path, one) or holds(one, path) for one in known - {"."}):
            return None
        if self._test is None or self._mapper.sources.test_files(path) is not None:
            return None
        hits = self._mapper.hits(catalog.table.stages, [self._test])
        return {hit.entry: hit.match.nodes for hit in hits if not hit.match.unlikely}

    def _nodes(self, entry: Entry) -> Sequence[str]:
        """Give the part of the entry that is asked about."""
        if not self._test or self._test == entry.text:
            return entry.targets
        if self._by_pattern is not None:
            return self._by_pattern.get(entry, ())
        if any(holds(target, self._test) for target in entry.targets):
            return () if leaves_out(entry, self._test) else (self._test,)
        return [target for target in entry.targets if holds(self._test, target)]

    def _holds(self, waiver: Waiver) -> bool:
        if self._sm is not None and not self._holds_on_sm(waiver, self._sm):
            return False
        if self._named is not None and not self._places[waiver.source.line]:
            return False
        if self._test and not (self._places[waiver.source.line] or self._names_test(waiver, self._test)):
            return False
        return self._model is None or self._concerns_model(waiver, self._model)

    def _holds_on_sm(self, waiver: Waiver, sm: int) -> bool:
        if waiver.scope is None:
            return on_sm(waiver, sm)
        stages = self._mapper.catalog.table.stages
        named = [stage.platform.sm for stage in stages if in_scope(waiver, stage)]
        return on_sm(waiver, sm) and sm in (named or [sm_of(waiver.scope)])

    @cached_property
    def _touching_pattern(self) -> set[Waiver]:
        return {
            waiver
            for entry, nodes in (self._by_pattern or {}).items()
            for waiver in self._mapper.catalog.waivers_touching(entry)
            if self._mapper.touches(waiver, entry, nodes)
        }

    def _names_test(self, waiver: Waiver, node_id: str) -> bool:
        """Say whether the waiver would cover the test, were it in a stage."""
        if self._by_pattern is not None:
            return mentions(node_id, waiver.entry) or waiver in self._touching_pattern
        if names_whole_entry(waiver.entry):
            return normal_id(waiver.entry) == node_id
        if waiver.model is None and holds(node_id, unescaped(waiver.entry)):
            return True
        return self._mapper.touches(waiver, Entry(text="", targets=(node_id,)), [node_id])

    def _concerns_model(self, waiver: Waiver, model: str) -> bool:
        mapper = self._mapper
        patterns = mapper.catalog.table.models[model]
        if _names(waiver, model) or (waiver.model is None and in_model(unescaped(waiver.entry), patterns)):
            return True
        if waiver.model is None and waiver.entry == "*":
            return True
        return any(
            test.in_model(patterns) is not False
            and _excuses_in(mapper, waiver, entry, test, model) is not False
            for entry in dict.fromkeys(entry for _, entry in self._places[waiver.source.line])
            for test in mapper.tests(entry, self._nodes(entry))
        )


def _names(waiver: Waiver, model: str) -> bool:
    return waiver.model is not None and waiver.model.lower() == model.lower()


def _excuses_in(mapper: Mapper, waiver: Waiver, entry: Entry, test: StaticTest, model: str) -> bool | None:
    """Say whether a waiver covers those of a test's cases that belong to the model: all, none or some."""
    patterns = mapper.catalog.table.models[model]
    if _names(waiver, model):
        return waiver.entry == entry.text or test.covered_by(waiver.entry)
    answer = mapper.excuses(waiver, entry, test)
    # The model has only some of the cases and so has the waiver, with nothing to show that they are the same.
    if answer is None and test.in_model(patterns) is None and not in_model(unescaped(waiver.entry), patterns):
        return False
    return answer


def matrix(
    mapper: Mapper, models: Sequence[str], sms: Sequence[int | None], stages: Sequence[Stage]
) -> list[Cell]:
    """Give a cell for each model and SM. A test is covered if one of the SM's stages runs it unexcused."""
    by_sm = {sm: [stage for stage in stages if stage.platform.sm == sm] for sm in sms}
    return [_cell(mapper, model, sm, by_sm[sm]) for model in models for sm in sms]


def _cell(mapper: Mapper, model: str, sm: int | None, stages: Sequence[Stage]) -> Cell:
    excused: dict[str, set[bool | None]] = defaultdict(set)
    causes: dict[str, list[Waiver]] = defaultdict(list)
    running = {}
    for stage, entry, _, match in mapper.hits(stages, model_patterns=mapper.catalog.table.models[model]):
        running[stage.name] = stage
        waivers = mapper.catalog.waivers_on(stage, entry)
        for test in mapper.tests(entry, match.nodes):
            answers = [(waiver, _excuses_in(mapper, waiver, entry, test, model)) for waiver in waivers]
            touching = [waiver for waiver, answer in answers if answer is not False]
            excused[test.id].add(any(answer for _, answer in answers) or (None if touching else False))
            causes[test.id] += touching
    lost = [test_id for test_id, answers in excused.items() if False not in answers]
    state: State = "partly waived" if lost else "covered"
    if all(answers == {True} for answers in excused.values()):
        state = "waived" if excused else "in no stage"
    by_line = {waiver.source.line: waiver for test_id in lost for waiver in causes[test_id]}
    return Cell(model, sm, state, tuple(running.values()), tuple(by_line[line] for line in sorted(by_line)))
