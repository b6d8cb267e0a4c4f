"""Decides whether a waiver's `full:.../` scope includes a stage, or an SM."""

from collections.abc import Collection, Iterable

from pipelines.catalog.gpu_names import sm_of
from pipelines.catalog.model import Stage, Waiver
from pipelines.catalog.stage_names import gpu_word


def scope_names(stage: Stage) -> set[str]:
    """Return each WORD, in lower case, for which `full:WORD/` includes this stage."""
    return {name.lower() for name in (gpu_word(stage.name), stage.name, *stage.shard_names)}


def on_sm(waiver: Waiver, sm: int | None) -> bool:
    """Return whether the waiver's SM range, if it has one, includes the SM."""
    return waiver.sms is None or (sm is not None and waiver.sms[0] <= sm <= waiver.sms[1])


def in_scope(waiver: Waiver, stage: Stage) -> bool:
    """Return whether the waiver's GPU name, stage name and SM range all include the stage."""
    named = waiver.scope is None or waiver.scope.lower() in scope_names(stage)
    return named and on_sm(waiver, stage.platform.sm)


def sms_in_scope(waiver: Waiver, stages: Iterable[Stage]) -> tuple[int | None, ...]:
    """Return the SMs of the stages that the waiver's GPU or stage name includes. None is the CPU."""
    if waiver.scope is None:
        return ()
    return tuple(dict.fromkeys(stage.platform.sm for stage in stages if in_scope(waiver, stage)))


def in_force_on(waiver: Waiver, sm: int | None, scope_sms: Collection[int | None]) -> bool:
    """Return whether the waiver is in force on an SM, even one that no stage has.

    `scope_sms` is from `sms_in_scope`. A name that includes no stage counts as the GPU that it names.
    """
    if not on_sm(waiver, sm):
        return False
    if waiver.scope is None:
        return True
    return sm in scope_sms if scope_sms else sm is not None and sm == sm_of(waiver.scope)
