"""Gives each shard of a pipeline its state, from its needs and their jobs."""

from collections import defaultdict
from collections.abc import Iterable

from bot.replies import stages
from bot.store.models import Job, Pipeline, Shard, ShardEntry
from pipelines.planning import verdict
from pipelines.planning.verdict import UNFINISHED, ShardState
from pipelines.worker.protocol.model import EntryOutcome, TestReport


def judge(pipeline: Pipeline) -> None:
    by_stage: dict[str, list[tuple[Shard, list[EntryOutcome | None]]]] = defaultdict(list)
    for shard in pipeline.shards:
        # Nothing can run on a failed build's artifacts, whoever broke it.
        tolerant = pipeline.tolerant and shard.phase > 0
        outcomes = [_outcome(need, shard.stage, tolerant=tolerant) for need in shard.needs]
        if shard.state in UNFINISHED:
            undecided = any(_base_decides(pipeline, need, tolerant=tolerant) for need in shard.needs)
            _judge_shard(shard, outcomes, undecided=undecided)
        by_stage[shard.stage].append((shard, outcomes))

    found_in_tests: set[EntryOutcome | None] = set()
    for judged in by_stage.values():
        shards = [shard for shard, _ in judged]
        found = {outcome for _, outcomes in judged for outcome in outcomes}
        if all(shard.state == "passed" for shard in shards) and verdict.proves_nothing(found):
            _mark(shards, "error", stages.NO_TEST_RAN)
        found_in_tests |= found if shards[0].phase else set()
    if verdict.matched_nothing(found_in_tests):
        _mark((shard for shard in pipeline.shards if shard.phase), "error", stages.NO_TEST_MATCHED)


def jobs_of(shard: Shard) -> list[Job]:
    return list(dict.fromkeys(need.job for need in shard.needs if need.job is not None))


def builds_in(shards: Iterable[Shard]) -> dict[str, str]:
    """Give, by build stage, the job that holds its artifacts."""
    builds = (shard for shard in shards if not shard.phase)
    return {shard.stage: need.result.job_id for shard in builds for need in shard.needs if need.result}


def failed(need: ShardEntry) -> bool:
    return need.result is not None and need.result.outcome == "failed"


def failures_of(need: ShardEntry) -> list[TestReport]:
    return (
        [test for test in need.result.tests if test.outcome == "failed"]
        if need.result and failed(need)
        else []
    )


def is_tolerated(need: ShardEntry) -> bool:
    return need.result is not None and verdict.is_tolerated(
        need.result.message, failures_of(need), need.causes
    )


def _base_decides(pipeline: Pipeline, need: ShardEntry, *, tolerant: bool) -> bool:
    """Say whether a failed entry may yet pass, depending on its trial on the merge base."""
    if not failed(need) or need.causes is not None:
        return False
    edited = {*pipeline.notes.tests_added, *pipeline.notes.tests_edited}
    return tolerant or all(verdict.base_may_excuse(test, edited=edited) for test in failures_of(need))


def _outcome(need: ShardEntry, stage: str, *, tolerant: bool) -> EntryOutcome | None:
    if need.action == "waived":
        return "waived"
    if tolerant and need.result and is_tolerated(need):
        return verdict.tolerated_outcome(need.result.tests, is_command=need.entry == stage)
    return need.result.outcome if need.result else None


def _judge_shard(shard: Shard, outcomes: list[EntryOutcome | None], *, undecided: bool) -> None:
    jobs = jobs_of(shard)
    if undecided or any(job.state != "ended" for job in jobs):
        shard.state = "running" if any(job.submitted_at for job in jobs) else "planned"
        return
    shard.state = verdict.shard_state(outcomes)
    silent = [
        need.job for need, outcome in zip(shard.needs, outcomes, strict=True) if need.job and outcome is None
    ]
    if not silent:
        return
    if shard.state == "error" and all(job.stop_requested_at for job in silent):
        shard.state, shard.note = "aborted", stages.STOPPED
    else:
        shard.note = silent[0].error or stages.NO_REPORT
        shard.infrastructure = shard.state == "error" and silent[0].infrastructure


def _mark(shards: Iterable[Shard], state: ShardState, note: str) -> None:
    for shard in shards:
        shard.state, shard.note = state, note
