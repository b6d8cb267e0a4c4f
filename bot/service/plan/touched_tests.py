"""Works out what the replies say about the tests that a change touches: each one is run or named."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bot.pipeline_notes import LeftOutTests, Notes
from pipelines.catalog.model import Stage, Waiver
from pipelines.planning.touched_tests import TouchedTest


@dataclass(frozen=True, kw_only=True)
class RunScope:
    """Which stages, by name, a run includes or cannot include."""

    # The stages of the run, which may include optional or post-merge ones.
    chosen: Collection[str] = ()
    # The multi-GPU stages that the commenter may not start.
    restricted: Collection[str] = ()
    # Why the executor cannot host a multi-GPU stage.
    obstacles: Mapping[str, str] = field(default_factory=dict)


def note_touched_tests(
    notes: Notes, touched: Sequence[TouchedTest], scope: RunScope, *, added_waivers: Collection[Waiver]
) -> Notes:
    left_out: dict[LeftOutTests, dict[str, None]] = defaultdict(dict)
    to_confirm: dict[LeftOutTests, dict[str, None]] = defaultdict(dict)
    # A waiver that the change adds is reported separately, and needs an override.
    added_waivers = set(added_waivers)
    old_waivers: dict[str, None] = {}
    waived: dict[str, None] = {}
    for test in touched:
        for waiver in test.waivers:
            if waiver not in added_waivers:
                waived[test.name] = old_waivers[waiver.text] = None
        reasons = [reason for stage in test.stages if (reason := _why_left_out(stage, scope))]
        reasons.sort(key=lambda reason: reason.reason == "no_machine")
        if reasons and len(reasons) == len(test.stages):
            left_out[reasons[0]][test.name] = None
        elif test.stages and not test.waivers:
            to_confirm[reasons[0] if reasons else LeftOutTests()][test.name] = None
    return replace(
        notes,
        tests_left_out=tuple(replace(group, tests=tuple(tests)) for group, tests in left_out.items()),
        tests_to_confirm=tuple(replace(group, tests=tuple(tests)) for group, tests in to_confirm.items()),
        tests_waived=tuple(waived),
        excusing_waivers=tuple(old_waivers),
        new_tests_nowhere=tuple(t.name for t in touched if t.is_new and not (t.stages or t.waivers)),
        edited_tests_nowhere=tuple(t.name for t in touched if not (t.is_new or t.stages or t.waivers)),
    )


def _why_left_out(stage: Stage, scope: RunScope) -> LeftOutTests | None:
    if stage.name in scope.chosen:
        return None
    if stage.on_demand or stage.platform.optional:
        return LeftOutTests(stage=stage.name, reason="on_request")
    if stage.post_merge:
        return LeftOutTests(stage=stage.name, reason="post_merge")
    if stage.name in scope.obstacles:
        return LeftOutTests(stage=stage.name, reason="no_machine", obstacle=scope.obstacles[stage.name])
    return LeftOutTests(stage=stage.name, reason="restricted") if stage.name in scope.restricted else None
