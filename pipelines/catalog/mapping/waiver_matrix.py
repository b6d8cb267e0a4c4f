"""`stagebot waivers --matrix`: how much of each model is still tested on each SM."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Stage, Waiver

CellState = Literal["covered", "partly waived", "waived", "in no stage"]


class MatrixCell(NamedTuple):
    """How much of a model is tested on one SM. An `sm` of None is the CPU."""

    model: str
    sm: int | None
    state: CellState
    stages: tuple[Stage, ...]
    waivers: tuple[Waiver, ...]


def waiver_matrix(
    mapper: Mapper, models: Sequence[str], sms: Sequence[int | None], stages: Sequence[Stage]
) -> list[MatrixCell]:
    """Return a cell for each model and SM. A test is covered if any stage on the SM runs it unwaived."""
    by_sm = {sm: [stage for stage in stages if stage.platform.sm == sm] for sm in sms}
    return [_cell(mapper, model, sm, by_sm[sm]) for model in models for sm in sms]


def _cell(mapper: Mapper, model: str, sm: int | None, stages: Sequence[Stage]) -> MatrixCell:
    excused: dict[str, set[bool | None]] = defaultdict(set)
    causes: dict[str, list[Waiver]] = defaultdict(list)
    running = {}
    for stage, entry, _, match in mapper.search(stages, model_patterns=mapper.catalog.table.models[model]):
        running[stage.name] = stage
        waivers = mapper.catalog.waivers_on(stage, entry)
        for test in mapper.tests(entry, match.nodes):
            answers = [(waiver, mapper.excuses_in_model(waiver, entry, test, model)) for waiver in waivers]
            touching = [waiver for waiver, answer in answers if answer is not False]
            excused[test.id].add(any(answer for _, answer in answers) or (None if touching else False))
            causes[test.id] += touching
    waived_everywhere = [test_id for test_id, answers in excused.items() if False not in answers]
    state: CellState = "partly waived" if waived_everywhere else "covered"
    if all(answers == {True} for answers in excused.values()):
        state = "waived" if excused else "in no stage"
    by_line = {waiver.source.line: waiver for test_id in waived_everywhere for waiver in causes[test_id]}
    return MatrixCell(
        model, sm, state, tuple(running.values()), tuple(by_line[line] for line in sorted(by_line))
    )
