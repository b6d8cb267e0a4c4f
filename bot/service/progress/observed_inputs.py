"""Checks what a pipeline's jobs turned out to read against what its plan had to assume."""

from dataclasses import replace
from functools import cached_property, partial

from bot.pipeline_notes import RecordGap, StageEntry, WrongRule
from bot.store.database import Session
from bot.store.input_records import fetch_records
from bot.store.models import Pipeline, Result, ShardEntry
from bot.store.result_history import retire_results_before
from pipelines.planning.changed_inputs import InputChecker
from pipelines.planning.differences import Difference
from pipelines.planning.fingerprints import reuse_key

_MAX_NOTED = 20


class ObservedInputs:
    def __init__(self, session: Session, pipeline: Pipeline):
        self._session = session
        self._pipeline = pipeline

    def holds_here(self, result: Result) -> bool:
        """Return whether the result of an adopted job, which may have run on another commit, counts."""
        if self._pipeline.comparisons is None:
            return result.commit == self._pipeline.tested_commit
        difference = self._difference(result.commit)
        return not (
            self._is_affected(result, difference) or self._checker.machine_change(result.inputs or ())
        )

    def is_altered(self, entry: ShardEntry, base_fingerprint: str | None) -> bool:
        """Return whether the change alters an entry's settings, or anything that its result read."""
        if base_fingerprint == entry.fingerprint:
            return False
        if not (base_fingerprint and entry.result) or reuse_key(base_fingerprint) != reuse_key(
            entry.fingerprint
        ):
            return True
        return self._is_affected(entry.result, self._difference(self._pipeline.merge_base or ""))

    def is_behind(self) -> bool:
        """Return whether the base has moved in a way that can affect one of the results so far."""
        move = self._pipeline.comparisons.base_move if self._pipeline.comparisons else None
        return move is not None and any(self._is_affected(result, move) for result in self._results)

    def note_findings(self) -> None:
        """Note the rules that the runs contradict, and the audits that read more than was on record."""
        pipeline = self._pipeline
        if pipeline.comparisons is None:
            return
        wrong: dict[tuple[str, str], WrongRule] = {}
        gaps = []
        ran = (
            (shard, entry) for shard in pipeline.shards for entry in shard.entries if entry.action == "run"
        )
        for shard, entry in ran:
            if entry.result is None or entry.result.outcome != "passed":
                continue
            inputs = entry.result.inputs or ()
            for rule, module, _ in (
                self._checker.wrong_rules(inputs) if pipeline.comparisons.rules.rules else ()
            ):
                wrong.setdefault((str(rule.source), module), WrongRule(str(rule.source), module, entry.entry))
            if entry.audited and (files := self._checker.new_files(inputs, since=entry.audited.inputs or ())):
                gaps.append(RecordGap(StageEntry(shard.stage, entry.entry), tuple(files[:_MAX_NOTED])))
                # Otherwise a change to one of those files would bring an older result back into use.
                retire_results_before(self._session, entry.result)
        pipeline.notes = replace(
            pipeline.notes,
            wrong_rules=tuple(wrong.values())[:_MAX_NOTED],
            record_gaps=tuple(gaps[:_MAX_NOTED]),
        )

    def _difference(self, commit: str) -> Difference | None:
        if commit == self._pipeline.tested_commit:
            return Difference()
        return self._pipeline.comparisons.since.get(commit) if self._pipeline.comparisons else None

    def _is_affected(self, result: Result, difference: Difference | None) -> bool:
        return difference is None or self._checker.file_change(result.inputs or (), difference) is not None

    @property
    def _results(self) -> list[Result]:
        return [entry.result for shard in self._pipeline.shards for entry in shard.entries if entry.result]

    @cached_property
    def _checker(self) -> InputChecker:
        comparisons = self._pipeline.comparisons
        assert comparisons is not None
        checker = InputChecker(
            comparisons.rules, partial(fetch_records, self._session), comparisons.variables
        )
        checker.load(result.inputs or () for result in self._results)
        return checker
