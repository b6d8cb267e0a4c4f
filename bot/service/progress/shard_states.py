"""Works out each shard's state from its entries' results and jobs."""

from collections import defaultdict
from collections.abc import Iterable

from bot.replies import stage_notes
from bot.store.models import Job, Pipeline, Shard, ShardEntry
from pipelines.planning import verdict
from pipelines.planning.verdict import UNFINISHED, ShardState
from pipelines.worker.protocol.spec_and_report import EntryOutcome, TestReport


def update_shard_states(pipeline: Pipeline) -> None:
    by_stage: dict[str, list[tuple[Shard, list[EntryOutcome | None]]]] = defaultdict(list)
    for shard in pipeline.shards:
        # A failed build is never tolerated, whoever broke it: the later stages need its artifacts.
        tolerant = pipeline.tolerant and not shard.is_build
        outcomes = [_outcome(entry, shard.stage, tolerant=tolerant) for entry in shard.entries]
        if shard.state in UNFINISHED:
            undecided = any(_awaits_base_trial(pipeline, entry, tolerant=tolerant) for entry in shard.entries)
            _update_shard(shard, outcomes, undecided=undecided)
        by_stage[shard.stage].append((shard, outcomes))

    found_in_tests: set[EntryOutcome | None] = set()
    for stage in by_stage.values():
        shards = [shard for shard, _ in stage]
        found = {outcome for _, outcomes in stage for outcome in outcomes}
        if all(shard.state == "passed" for shard in shards) and verdict.proves_nothing(found):
            _mark(shards, "error", stage_notes.NO_TEST_RAN)
        parts: dict[str | None, list[EntryOutcome | None]] = defaultdict(list)
        for shard, outcomes in stage:
            for entry, outcome in zip(shard.entries, outcomes, strict=True):
                parts[entry.whole].append(outcome)
        for whole in (whole for whole in parts if whole and verdict.collects_nothing(parts[whole])):
            holders = (
                one for one in shards if one.state == "passed" and any(e.whole == whole for e in one.entries)
            )
            _mark(holders, "error", stage_notes.collects_nothing(whole))
        found_in_tests |= set() if shards[0].is_build else found
    if verdict.matched_nothing(found_in_tests):
        _mark(
            (shard for shard in pipeline.shards if not shard.is_build), "error", stage_notes.NO_TEST_MATCHED
        )


def jobs_of(shard: Shard) -> list[Job]:
    return list(dict.fromkeys(entry.job for entry in shard.entries if entry.job is not None))


def failed(entry: ShardEntry) -> bool:
    return entry.result is not None and entry.result.outcome == "failed"


def failures_of(entry: ShardEntry) -> list[TestReport]:
    tests = entry.result.tests if entry.result and failed(entry) else ()
    return [test for test in tests if test.outcome == "failed"]


def is_tolerated(entry: ShardEntry) -> bool:
    return entry.result is not None and verdict.is_tolerated(
        entry.result.message, failures_of(entry), entry.causes
    )


def added_or_edited_tests(pipeline: Pipeline) -> set[str]:
    return {*pipeline.notes.tests_added, *pipeline.notes.tests_edited}


def _awaits_base_trial(pipeline: Pipeline, entry: ShardEntry, *, tolerant: bool) -> bool:
    """Return whether a failed entry may still pass, depending on its trial on the merge base."""
    if not failed(entry) or entry.causes is not None:
        return False
    edited = added_or_edited_tests(pipeline)
    return tolerant or all(verdict.base_may_excuse(test, edited=edited) for test in failures_of(entry))


def _outcome(entry: ShardEntry, stage: str, *, tolerant: bool) -> EntryOutcome | None:
    if entry.action == "waived":
        return "waived"
    if tolerant and entry.result and is_tolerated(entry):
        return verdict.tolerated_outcome(entry.result.tests, is_command=entry.entry == stage)
    return entry.result.outcome if entry.result else None


def _update_shard(shard: Shard, outcomes: list[EntryOutcome | None], *, undecided: bool) -> None:
    jobs = jobs_of(shard)
    if undecided or any(job.state != "ended" for job in jobs):
        shard.state = "running" if any(job.submitted_at for job in jobs) else "planned"
        return
    shard.state = verdict.shard_state(outcomes)
    without_result = [
        entry.job
        for entry, outcome in zip(shard.entries, outcomes, strict=True)
        if entry.job and outcome is None
    ]
    if not without_result:
        return
    if shard.state == "error" and all(job.stop_requested_at for job in without_result):
        shard.state, shard.note = "aborted", stage_notes.STOPPED
    else:
        shard.note = without_result[0].error or stage_notes.NO_REPORT
        shard.infrastructure = shard.state == "error" and without_result[0].infrastructure


def _mark(shards: Iterable[Shard], state: ShardState, note: str) -> None:
    for shard in shards:
        shard.state, shard.note = state, note
