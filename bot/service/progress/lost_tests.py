"""Compares each stage's tests with the merge base's, to find those that no longer run.

Where the merge base has no stored result, a job collects its tests and runs those that skip here. A second
job runs those that are missing here. Both are stored for every later run on the same merge base.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.service.context import ServiceContext
from bot.service.plan.make_plan import oldest_usable
from bot.service.progress import base_jobs
from bot.store.history import results_on_base
from bot.store.models import Job, Pipeline, Result, Shard
from pipelines.planning import verdict
from pipelines.planning.plan import BaseEntry
from pipelines.planning.verdict import LostTests
from pipelines.triage.causes import id_on_base
from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.model import TestOutcome

Outcomes = Mapping[str, TestOutcome]
# `broken`: the merge base cannot build or set up, so no test runs there. `unavailable`: its machine failed.
_State = Literal["known", "waiting", "broken", "unavailable"]

# Beyond this many tests a job's spec names their functions or files, which keeps it small enough for Jenkins.
_MAX_IDS = 2_000
# One job collects, and one runs what is missing.
_MAX_ANSWERS = 2


@dataclass(frozen=True, kw_only=True)
class Comparison:
    lost: LostTests
    waiting: bool
    # The stages for which the merge base's machine failed, and those in which the merge base cannot run.
    unavailable: tuple[str, ...]
    broken: tuple[str, ...]


def compare(context: ServiceContext, session: Session, pipeline: Pipeline, *, may_ask: bool) -> Comparison:
    """Compare the stages that have ended. Without `may_ask`, only stored results are used."""
    by_stage: dict[str, list[Shard]] = defaultdict(list)
    for shard in pipeline.shards if pipeline.merge_base else ():
        by_stage[shard.stage].append(shard)
    stages = [_Stage(context, session, pipeline, shards) for shards in by_stage.values() if _is_whole(shards)]
    lost, states = LostTests(), {}
    for stage in stages:
        found, states[stage.name] = stage.compare(
            [other for other in stages if other.is_like(stage)], may_ask
        )
        lost |= found
    return Comparison(
        lost=lost,
        waiting="waiting" in states.values(),
        unavailable=tuple(name for name, state in states.items() if state == "unavailable"),
        broken=tuple(name for name, state in states.items() if state == "broken"),
    )


def _is_whole(shards: Sequence[Shard]) -> bool:
    """Say whether the stage runs tests, and each of its entries has a result that lists them."""
    needs = [need for shard in shards for need in shard.needs if need.action != "waived"]
    return bool(needs) and all(
        need.result and need.result.outcome != "error" and need.entry != shards[0].stage for need in needs
    )


class _Stage:
    def __init__(
        self, context: ServiceContext, session: Session, pipeline: Pipeline, shards: Sequence[Shard]
    ) -> None:
        self._context = context
        self._session = session
        self._pipeline = pipeline
        self._shards = shards
        self._results = [need.result for shard in shards for need in shard.needs if need.result]
        self.name = shards[0].stage

    def is_like(self, other: "_Stage") -> bool:
        mine, theirs = self._shards[0], other._shards[0]
        return (mine.platform, mine.gpus) == (theirs.platform, theirs.gpus)

    def compare(self, alike: Sequence["_Stage"], may_ask: bool) -> tuple[LostTests, _State]:
        entries = list(self._changed_entries())
        if not entries:
            return LostTests(), "known"
        # A test that has moved to another stage on the same kind of machine is not lost.
        elsewhere = {
            test: outcome
            for other in alike
            if other is not self
            for test, outcome in other.outcomes().items()
            if outcome != "skipped"
        }
        here = {**elsewhere, **self.outcomes()}
        known = {entry: self._on_base(entry) for entry in entries}
        lost = self._lost(known, here)
        doubtful = {*lost.unexplained, *lost.skipped}
        wanted = {}
        for entry, tests in known.items():
            if tests is None:
                wanted[entry] = [test for test in here if here[test] == "skipped"]
            elif unrun := [test for test in tests if test in doubtful and tests[test] == "deselected"]:
                # If the ids of a test's cases change from run to run, only its function can be asked for.
                changed = {function_of(test) for test in here if test not in tests}
                wanted[entry] = [
                    function_of(test) if function_of(test) in changed else test for test in unrun
                ]
        if not may_ask:
            run = {
                e: {t: o for t, o in tests.items() if o != "deselected"}
                for e, tests in known.items()
                if tests
            }
            return self._lost(run, here), "known"
        return lost, self._ask(wanted) if wanted else "known"

    def outcomes(self) -> Outcomes:
        """Give the stage's tests, by their ids on the merge base."""
        moved = self._pipeline.notes.moved_tests
        tests = [test for result in self._results for test in result.tests]
        # A test that two entries hold has run if either ran it.
        tests.sort(key=lambda test: test.outcome != "skipped")
        return {id_on_base(test.id, moved): test.outcome for test in tests}

    def _changed_entries(self) -> Iterator[BaseEntry]:
        """Give the merge base's entries whose inputs the change alters, except those that are waived here."""
        needs = {need.entry: need for shard in self._shards for need in shard.needs}
        listed = [entry for shard in self._shards for entry in shard.base_entries or ()]
        if self._shards[0].base_entries is None:
            for need in needs.values():
                if need.result and need.base_fingerprint not in (None, need.fingerprint):
                    specs = self._session.get_one(Job, need.result.job_id).spec.entries
                    spec = next(spec for spec in specs if spec.text == need.entry)
                    listed.append(BaseEntry(spec=spec, fingerprint=need.base_fingerprint or ""))
        for entry in dict.fromkeys(listed):
            own = needs.get(entry.spec.text)
            if own is None or (own.action != "waived" and own.fingerprint != entry.fingerprint):
                yield entry

    def _on_base(self, entry: BaseEntry) -> Outcomes | None:
        since = oldest_usable(self._context)
        stored = results_on_base(self._session, self._pipeline.change, entry.fingerprint, since=since)
        # What kept an earlier job from listing all the tests may have been an outage.
        results = [one for one in stored if one.pipeline_id == self._pipeline.id or _lists_all_tests(one)]
        if not results:
            return None
        ran = {
            test.id: test.outcome
            for result in results
            for test in result.tests
            if test.outcome != "deselected"
        }
        return {test.id: ran.get(test.id, test.outcome) for test in results[-1].tests}

    def _lost(self, known: Mapping[BaseEntry, Outcomes | None], here: Outcomes) -> LostTests:
        notes = self._pipeline.notes
        edited = (id_on_base(path, notes.moved_tests) for path in notes.edited_files)
        tests = [
            (entry, test, outcome)
            for entry, found in known.items()
            for test, outcome in (found or {}).items()
        ]
        tests.sort(key=lambda row: row[2] != "deselected")
        return verdict.lost_tests(
            {test: outcome for _, test, outcome in tests},
            here,
            touched_files={*edited, *notes.moved_tests.values()},
            removed={
                *notes.tests_removed,
                *notes.deleted_files,
                *(id_on_base(name, notes.moved_tests) for name in notes.tests_edited),
                *(test for entry, test, _ in tests if entry.unlisted),
            },
        )

    def _ask(self, wanted: Mapping[BaseEntry, Sequence[str]]) -> _State:
        context, session, pipeline, shard = self._context, self._session, self._pipeline, self._shards[0]
        earlier = session.scalars(select(Job).filter_by(pipeline_id=pipeline.id, purpose="comparison")).all()
        # Another stage's job may be asking the same question.
        fingerprints = {entry.spec.text: entry.fingerprint for entry in wanted}
        earlier = [
            job for job in earlier if not set(fingerprints.values()).isdisjoint(job.fingerprints.values())
        ]
        if any(job.state != "ended" for job in earlier):
            return "waiting"
        unanswered = [job for job in earlier if base_jobs.gave_no_answer(job)]
        if len(unanswered) > context.settings.infrastructure_retries or any(
            j.stop_requested_at for j in earlier
        ):
            return "unavailable"
        answered = [job for job in earlier if job not in unanswered]
        if any(job.error for job in answered):
            return "broken"
        if sum(job.shard == shard.name for job in answered) >= _MAX_ANSWERS:
            return "known"

        builds = base_jobs.base_builds(context, session, pipeline, shard, "comparison")
        if not isinstance(builds, tuple):
            return builds
        spec = base_jobs.spec_on_base(pipeline, session.get_one(Job, self._results[0].job_id), builds)
        entries = tuple(
            replace(entry.spec, run_only=_run_only(entry, tests)) for entry, tests in wanted.items()
        )
        avoid = tuple(job.node for job in unanswered if job.node)
        spec = replace(spec, stage=shard.name, entries=entries, artifacts=(), avoid_nodes=avoid)
        job = base_jobs.start(context, session, pipeline, spec, fingerprints, "comparison")
        job.attempt = len(unanswered) + 1
        return "waiting"


def _lists_all_tests(result: Result) -> bool:
    failed_imports = (test for test in result.tests if test.outcome == "failed" and "::" not in test.id)
    return result.outcome != "error" and not any(failed_imports)


def _run_only(entry: BaseEntry, tests: Iterable[str]) -> tuple[str, ...]:
    """Keep the tests that may lie in the entry, and name no more than a spec can hold."""
    paths = {path_of(target) for target in entry.spec.targets} or {"."}
    names = [test for test in tests if "." in paths or not paths.isdisjoint(containers(test))]
    for shorter in (function_of, path_of):
        names = names if len(names) <= _MAX_IDS else list(dict.fromkeys(map(shorter, names)))
    return tuple(dict.fromkeys(names))
