"""Gives each shard of a pipeline its state, from its needs and their jobs."""

from collections import defaultdict
from collections.abc import Iterable

from bot.replies import stages
from bot.store.models import Job, Need, Pipeline, Shard
from pipelines.planning.gate import UNFINISHED, ShardState, proves_nothing, shard_state
from pipelines.worker.protocol import EntryOutcome


def judge(pipeline: Pipeline) -> None:
    by_stage: dict[str, list[tuple[Shard, list[EntryOutcome | None]]]] = defaultdict(list)
    for shard in pipeline.shards:
        # Nothing can run on a failed build's artifacts, whoever broke it.
        tolerant = pipeline.tolerant and shard.phase > 0
        outcomes = [_outcome(need, shard.stage, tolerant=tolerant) for need in shard.needs]
        if shard.state in UNFINISHED:
            _judge_shard(shard, outcomes, tolerant=tolerant)
        by_stage[shard.stage].append((shard, outcomes))

    found_in_tests: set[EntryOutcome | None] = set()
    for judged in by_stage.values():
        shards = [shard for shard, _ in judged]
        found = {outcome for _, outcomes in judged for outcome in outcomes}
        if (
            all(shard.state == "passed" for shard in shards)
            and proves_nothing(found)
            and found != {"deselected"}
        ):
            _mark(shards, "error", stages.NO_TEST_RAN)
        found_in_tests |= found if shards[0].phase else set()
    # A filter may find nothing in one stage, but not in all of them.
    if found_in_tests == {"deselected"}:
        _mark((shard for shard in pipeline.shards if shard.phase), "error", stages.NO_TEST_MATCHED)


def jobs_of(shard: Shard) -> list[Job]:
    return list(dict.fromkeys(need.job for need in shard.needs if need.job is not None))


def builds_in(shards: Iterable[Shard]) -> dict[str, str]:
    """Give, by build stage, the job that holds its artifacts."""
    builds = (shard for shard in shards if not shard.phase)
    return {shard.stage: need.result.job_id for shard in builds for need in shard.needs if need.result}


def failed(need: Need) -> bool:
    return need.result is not None and need.result.outcome == "failed"


def fails_on_base(need: Need) -> bool:
    return need.causes is not None and set(need.causes.values()) == {"fails_on_base"}


def _outcome(need: Need, stage: str, *, tolerant: bool) -> EntryOutcome | None:
    if need.action == "waived":
        return "waived"
    if tolerant and need.result and fails_on_base(need):
        # A file that cannot be imported fails under its own name. So does a command, but that has run.
        ran = need.entry == stage or any("::" in test.id for test in need.result.tests)
        return "passed" if ran else "skipped"
    return need.result.outcome if need.result else None


def _judge_shard(shard: Shard, outcomes: list[EntryOutcome | None], *, tolerant: bool) -> None:
    jobs = jobs_of(shard)
    undecided = tolerant and any(failed(need) and need.causes is None for need in shard.needs)
    if undecided or any(job.state != "ended" for job in jobs):
        shard.state = "running" if any(job.submitted_at for job in jobs) else "planned"
        return
    shard.state = shard_state(outcomes)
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
