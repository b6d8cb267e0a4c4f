"""Decides whether a waiver's `full:.../` scope includes a stage."""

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
