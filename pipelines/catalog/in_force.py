"""Which waivers are in force for an SM, a model, a stage or a test, and how much of each model they leave."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipelines.catalog.entries import leaves_out
from pipelines.catalog.gpus import sm_of
from pipelines.catalog.known import KnownTest
from pipelines.catalog.mapping import Mapper
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.reach import names_whole_entry
from pipelines.catalog.waivers import in_scope, on_sm
from pipelines.worker.matching import covers, in_model, normal_id

State = Literal["covered", "partly waived", "waived", "in no stage"]


class Place(NamedTuple):
    stage: Stage
    entry: Entry


class Cell(NamedTuple):
    """A model on an SM; None stands for the CPU."""

    model: str
    sm: int | None
    state: State
    stages: tuple[Stage, ...]
    waivers: tuple[Waiver, ...]


def places_of(mapper: Mapper, stages: Sequence[Stage]) -> dict[int, list[Place]]:
    """Give, by a waiver's line, the entries of these stages whose tests it touches."""
    places = defaultdict(list)
    touches: dict[tuple[int, str], bool] = {}
    for stage in stages:
        for entry in mapper.catalog.entries(stage):
            for waiver in mapper.catalog.waivers_on(stage, entry):
                key = (waiver.source.line, entry.text)
                if key not in touches:
                    touches[key] = mapper.touches(waiver, entry, entry.targets)
                if touches[key]:
                    places[waiver.source.line].append(Place(stage, entry))
    return places


def holds_on_sm(waiver: Waiver, sm: int, stages: Sequence[Stage]) -> bool:
    """Say whether the waiver's scope takes in any GPU of this SM."""
    if waiver.scope is None:
        return on_sm(waiver, sm)
    named = [stage.platform.sm for stage in stages if in_scope(waiver, stage)]
    return on_sm(waiver, sm) and sm in (named or [sm_of(waiver.scope)])


def concerns_model(mapper: Mapper, waiver: Waiver, model: str, places: Sequence[Place]) -> bool:
    """Say whether the waiver names the model, or covers one of its tests."""
    patterns = mapper.catalog.table.models[model]
    if waiver.model is not None and waiver.model.lower() == model.lower():
        return True
    if waiver.model is None and in_model(waiver.entry, patterns):
        return True
    return any(
        test.in_model(patterns) is not False and _excuses_in(mapper, waiver, entry, test, model) is not False
        for entry in dict.fromkeys(place.entry for place in places)
        for test in mapper.tests(entry, entry.targets)
    )


def concerns_test(mapper: Mapper, waiver: Waiver, node_id: str, places: Sequence[Place]) -> bool:
    """Say whether the waiver covers the test with this id, or any test that the id holds."""
    node_id = normal_id(node_id)
    if names_whole_entry(waiver.entry):
        entries = [entry for _, entry in places if not leaves_out(entry, node_id)]
        inside = any(covers(target, node_id) for entry in entries for target in entry.targets)
        around = [target for entry in entries for target in entry.targets if covers(node_id, target)]
        nodes = [node_id] if inside else around
        return node_id == waiver.entry or bool(nodes and mapper.touches(waiver, entries[0], nodes))
    if waiver.model is None and covers(node_id, normal_id(waiver.entry)):
        return True
    return mapper.touches(waiver, Entry(text="", targets=(node_id,)), [node_id])


def _excuses_in(mapper: Mapper, waiver: Waiver, entry: Entry, test: KnownTest, model: str) -> bool | None:
    """Say whether a waiver covers those of a test's cases that belong to the model: all, none or some."""
    patterns = mapper.catalog.table.models[model]
    if waiver.model is not None and waiver.model.lower() == model.lower():
        return waiver.entry == entry.text or test.covered_by(waiver.entry)
    answer = mapper.excuses(waiver, entry, test)
    # The model has only some of the cases and so has the waiver, with nothing to show that they are the same.
    if answer is None and test.in_model(patterns) is None and not in_model(waiver.entry, patterns):
        return False
    return answer


def matrix(mapper: Mapper, models: Sequence[str], stages: Sequence[Stage]) -> list[Cell]:
    """Give a cell for each model and each SM of the stages. A test counts if one stage runs it unexcused."""
    by_sm: dict[int | None, list[Stage]] = defaultdict(list)
    for stage in stages:
        if stage.list is not None:
            by_sm[stage.platform.sm].append(stage)
    order = sorted(by_sm, key=lambda sm: sm or 0)
    return [_cell(mapper, model, sm, by_sm[sm]) for model in models for sm in order]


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
