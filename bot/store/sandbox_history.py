"""Finds the tests that passed before jobs had a sandbox, and have only skipped inside it.

The merge base cannot show these, since its job runs in the sandbox too.
"""

from collections.abc import Iterator
from functools import cache

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry, TestRun

_PAGE = 10
# A test's history is read from its newest run back to the first that settles it, usually within a few.
_MAX_RUNS = 5_000
_MAX_SHARDS = 100
_PASSED = ("passed", "flaky")
# pytest's id for a test whose list of parameters is empty.
_NO_CASES = "[NOTSET]"


class SandboxHistory:
    """The history of one stage's tests. `job` is one of the stage's jobs in `pipeline`."""

    def __init__(self, session: Session, pipeline: Pipeline, stage: str, job: Job):
        self._session = session
        self._mounts = job.spec.mounts
        # Another stage has other options, and may skip what this one runs.
        shards = [stage, job.shard, *(f"{stage}-{number}" for number in range(1, _MAX_SHARDS + 1))]
        self._scope = (
            TestRun.repository == pipeline.change.repository,
            Result.platform == job.platform,
            Result.voided_at.is_(None),
            Job.shard.in_(shards),
        )
        self._passed_pipelines = cache(self._passed_pipelines_with)

    def passed_only_outside(self, test: str) -> bool:
        """Return whether a skipped test last passed without a sandbox, and nobody has accepted its loss."""
        for outcome, result, job in self._runs(TestRun.test == test, ("skipped", *_PASSED)):
            if not is_sandboxed(job) or outcome in _PASSED:
                return not is_sandboxed(job) and outcome in _PASSED
            # With other mounts, a skip that was accepted then is a new question.
            same_mounts = job.spec.mounts == self._mounts
            if same_mounts and any(_settles(pipeline, test) for pipeline in self._passed_pipelines(result)):
                return False
        # A skipped file, or a test without cases, stands for tests that had other ids.
        if "::" in test and not test.endswith(_NO_CASES):
            return False
        prefix = f"{test.removesuffix(_NO_CASES)}[" if "::" in test else f"{test}::"
        last_pass = next(self._runs(TestRun.test.startswith(prefix, autoescape=True), _PASSED), None)
        return last_pass is not None and not is_sandboxed(last_pass[2])

    def _runs(self, which: ColumnElement[bool], outcomes: tuple[str, ...]) -> Iterator[tuple[str, int, Job]]:
        """Yield the outcome, the result's id and the job of each run, newest first."""
        query = (
            select(TestRun.outcome, Result.id, Result.job_id)
            .join(Result, Result.id == TestRun.result_id)
            .join(Job, Job.id == Result.job_id)
            .where(which, TestRun.outcome.in_(outcomes), *self._scope)
            .order_by(TestRun.id.desc())
        )
        for start, end in ((0, _PAGE), (_PAGE, _MAX_RUNS)):
            rows = self._session.execute(query.slice(start, end)).all()
            for outcome, result, job in rows:
                yield outcome, result, self._session.get_one(Job, job)
            if len(rows) < _PAGE:
                return

    def _passed_pipelines_with(self, result: int) -> list[Pipeline]:
        """List the full runs that relied on a result and passed. Each has looked for lost tests."""
        query = (
            select(Pipeline)
            .join(Shard, Shard.pipeline_id == Pipeline.id)
            .join(ShardEntry, ShardEntry.shard_id == Shard.id)
            .where(ShardEntry.result_id == result, Pipeline.merge_base.is_not(None))
            .where(Pipeline.command == "run", Pipeline.decides, Pipeline.state == "success")
        )
        return list(self._session.scalars(query))


def is_sandboxed(job: Job) -> bool:
    return job.machine is not None and job.machine.sandboxed


def _settles(pipeline: Pipeline, test: str) -> bool:
    """Return whether a pipeline found nothing wrong with the test's skip, or accepted it."""
    return pipeline.hold is None or test not in pipeline.notes.skipped_in_sandbox
