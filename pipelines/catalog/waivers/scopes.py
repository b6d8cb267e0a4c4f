"""The stages on which a waiver applies."""

from pipelines.catalog.model import Stage, Waiver
from pipelines.catalog.stage_names import gpu_word


def scope_names(stage: Stage) -> set[str]:
    """Give the words, in lower case, by which `full:WORD/` names this stage."""
    return {name.lower() for name in (gpu_word(stage.name), stage.name, *stage.shard_names)}


def on_sm(waiver: Waiver, sm: int | None) -> bool:
    """Say whether the waiver's SM range, if it has one, holds the SM."""
    return waiver.sms is None or (sm is not None and waiver.sms[0] <= sm <= waiver.sms[1])


def in_scope(waiver: Waiver, stage: Stage) -> bool:
    """Say whether the waiver's GPU name, stage name and SM range admit the stage."""
    named = waiver.scope is None or waiver.scope.lower() in scope_names(stage)
    return named and on_sm(waiver, stage.platform.sm)
