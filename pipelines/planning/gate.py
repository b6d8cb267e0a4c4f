"""From outcomes to verdicts: a shard's, a pipeline's and a commit's. Nothing passes for lack of news."""

from collections.abc import Collection, Iterable
from typing import Literal

from pipelines.worker.protocol import EntryOutcome

ShardState = Literal["planned", "running", "passed", "failed", "error", "aborted", "not_run"]
# `incomplete`: nothing failed, but a stage could not run.
PipelineState = Literal["running", "success", "failure", "incomplete", "aborted"]
GateState = Literal["success", "pending", "failure"]

UNFINISHED: tuple[ShardState, ...] = ("planned", "running")
BROKEN: tuple[ShardState, ...] = ("failed", "error")


def shard_state(outcomes: Collection[EntryOutcome | None]) -> ShardState:
    """Judge a shard whose jobs have ended. None stands for an entry that no report speaks of."""
    if "failed" in outcomes:
        return "failed"
    return "error" if not outcomes or None in outcomes or "error" in outcomes else "passed"


def proves_nothing(outcomes: Collection[EntryOutcome | None]) -> bool:
    """Say whether no test passed among these entries although not all were waived."""
    return "passed" not in outcomes and {*outcomes} - {"deselected"} != {"waived"}


def pipeline_state(shards: Collection[ShardState]) -> PipelineState:
    if any(state in UNFINISHED for state in shards):
        return "running"
    if any(state in BROKEN for state in shards):
        return "failure"
    if "aborted" in shards:
        return "aborted"
    return "success" if shards and "not_run" not in shards else "incomplete"


def gate_state(pipeline: PipelineState, *, held: bool) -> GateState:
    """Give the gate that a full pipeline sets. It is `held` when something other than a test is amiss."""
    if pipeline == "failure":
        return "failure"
    return "success" if pipeline == "success" and not held else "pending"


def worst(gates: Iterable[GateState]) -> GateState:
    order: tuple[GateState, ...] = ("failure", "pending", "success")
    return min(gates, key=order.index, default="pending")
