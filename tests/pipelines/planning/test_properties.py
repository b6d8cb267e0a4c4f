"""Seeded properties of shards and of the gate."""

import itertools
import random
from typing import get_args

from pipelines.planning.shards import balance
from pipelines.planning.verdict import (
    DecidingPipeline,
    Hold,
    ShardState,
    gate,
    matched_nothing,
    pipeline_state,
    proves_nothing,
    shard_state,
    worst_gate,
)
from pipelines.worker.protocol.spec_and_report import EntryOutcome


def test_shards_partition_the_entries_in_any_order_evenly_and_without_an_empty_one():
    draw = random.Random(0)
    for _ in range(300):
        shards = draw.randint(1, 8)
        seconds = {f"e{n}": draw.choice([0, 1, 60, draw.uniform(0, 900)]) for n in range(draw.randint(1, 20))}
        earlier = {entry: draw.randint(0, 9) for entry in seconds}
        dealt = balance(seconds, shards=shards, pinned={}, earlier=earlier)

        assert dealt.keys() == seconds.keys()
        assert set(dealt.values()) <= set(range(1, shards + 1))
        assert len(set(dealt.values())) == min(shards, len(seconds))
        loads = [sum(seconds[e] for e in seconds if dealt[e] == shard) for shard in range(1, shards + 1)]
        assert max(loads) - min(loads) <= max(seconds.values()) + 0.1
        shuffled = dict(draw.sample(sorted(seconds.items()), len(seconds)))
        assert balance(shuffled, shards=shards, pinned={}, earlier=earlier) == dealt
        assert balance(dict.fromkeys(seconds, 5), shards=shards, pinned=dealt, earlier={}) == dealt


def subsets(values):
    return itertools.chain.from_iterable(itertools.combinations(values, n) for n in range(len(values) + 1))


def test_the_gate_is_green_only_when_every_shard_passed_and_nothing_holds_it():
    holds = itertools.product((None, *get_args(Hold)), (False, True), (False, True))
    for states, (hold, voided, retargeted) in itertools.product(subsets(get_args(ShardState)), holds):
        state = pipeline_state([(state, False) for state in states], sets_gate=True)
        pipeline = DecidingPipeline(
            state, is_override=False, retargeted=retargeted, rests_on_voided_result=voided, hold=hold
        )
        assert (gate(pipeline)[0] == "success") == (
            states == ("passed",) and not (hold or voided or retargeted)
        )
    assert gate(None)[0] == "pending"


def test_a_stage_passes_only_on_a_passed_test_or_waivers_alone():
    for outcomes in subsets((*get_args(EntryOutcome), None)):
        passes = shard_state(outcomes) == "passed" and not proves_nothing(outcomes)
        clean = not {"failed", "error", None} & set(outcomes)
        # A filter may leave nothing in one stage, but not in the whole pipeline.
        passes = passes and not matched_nothing(outcomes)
        assert passes == (clean and ("passed" in outcomes or set(outcomes) - {"deselected"} == {"waived"}))


def test_the_worst_gate_is_green_only_if_all_are():
    for gates in subsets(("success", "pending", "failure")):
        assert (worst_gate(gates) == "success") == (gates == ("success",))
