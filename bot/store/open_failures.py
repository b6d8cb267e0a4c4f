"""Finds a change's failures that no later pass has cleared, which the next run must try again."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.store.models import Change, Job, Result, ShardEntry
from bot.store.result_sources import own_results
from pipelines.catalog.model import Stage
from pipelines.planning.fingerprints import Fingerprint
from pipelines.planning.model import OpenFailure, RecordIds, Unchanged
from pipelines.worker.protocol.entry_options import targets_of
from pipelines.worker.protocol.matching import containers, holds, path_of
from pipelines.worker.protocol.spec_and_report import Cause, EntryOutcome, EntrySpec, JobSpec, TestReport

# These limits keep a job's spec small enough for Jenkins.
_MAX_TESTS = 1_000
_MAX_TRACEBACKS = 20

_FAILED = ("failed", "error")


class _ResultRow(NamedTuple):
    id: int
    entry: str
    pipeline: int
    job: str
    shard: str
    fingerprint: str
    commit: str
    inputs: RecordIds | None
    outcome: EntryOutcome


class OpenFailures:
    def __init__(self, session: Session, change: Change) -> None:
        self._session = session
        self._change = change
        self._spec_of = cache(self._read_spec)
        self._entries_of = cache(self._read_entries)
        self._tests_of = cache(self._read_tests)
        # By stage, the entries that have failed and are no longer listed.
        self._unlisted: dict[str, list[EntrySpec]] = {}

    def find(
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str], unchanged: Unchanged
    ) -> OpenFailure | None:
        rows = self._history(stage, entry, fingerprint, listed)
        if not rows:
            return None
        same_files = [row for row in rows if unchanged(row.commit, row.fingerprint, row.inputs or ())]
        tests = self._still_failing(same_files)
        since_pass = takewhile(lambda row: row.outcome not in ("passed", "deselected"), reversed(rows))
        failed = [row for row in (*since_pass, *(same_files if tests else ())) if row.outcome in _FAILED]
        # An entry that had an error before any test ran cannot have been affected by other entries.
        failed = [row for row in failed if row.outcome == "failed" or self._tests_of(row.id)]
        if not failed:
            return None

        before: list[str] = []
        after: list[str] = []
        for row in failed:
            entries = list(self._entries_of(row.job))
            before += entries[: entries.index(row.entry)]
            after += entries[entries.index(row.entry) + 1 :]
        without_tracebacks = (replace(test, details="") for test in tests[_MAX_TRACEBACKS:_MAX_TESTS])
        return OpenFailure(
            pipeline=max(row.pipeline for row in failed),
            newest_result=same_files[-1].id if same_files else None,
            tests=(*tests[:_MAX_TRACEBACKS], *without_tracebacks),
            before=tuple(dict.fromkeys(before)),
            after=tuple(dict.fromkeys(after)),
            is_unexplained=any(row in same_files and self._is_unexplained(row, entry) for row in failed),
        )

    def _is_unexplained(self, row: _ResultRow, entry: EntrySpec) -> bool:
        is_edited = any(path_of(test) in entry.targets for test in self._spec_of(row.job).unexcused)
        return is_edited or "this_change" not in self._causes(row).values()

    def _history(
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str]
    ) -> list[_ResultRow]:
        """Return an entry's unfiltered results and those of unlisted ones that it replaced, oldest first."""
        results = self._results.get(stage.platform.name, {})
        if stage.name not in self._unlisted:
            gone = (rows[-1] for text, rows in results.items() if text not in listed and _any_failed(rows))
            self._unlisted[stage.name] = [self._entries_of(row.job)[row.entry] for row in gone]
        entries = [
            entry.text,
            *(other.text for other in self._unlisted[stage.name] if _share_a_file(entry, other)),
        ]
        rows = sorted(row for text in entries for row in results.get(text, ()))
        if not _any_failed(rows):
            return []
        setting = Fingerprint.parse(fingerprint).config
        return [
            row
            for row in rows
            # Another stage with the same setting may have run the entry for this one.
            if row.shard in stage.shard_names or Fingerprint.parse(row.fingerprint).config == setting
            if not self._entries_of(row.job)[row.entry].is_narrowed
        ]

    @cached_property
    def _results(self) -> dict[str, dict[str, list[_ResultRow]]]:
        """The change's results since its first failure, by platform and entry, oldest first."""
        own = (own_results(self._change), Result.vouches.is_(True), Result.voided_at.is_(None))
        first = self._session.scalar(select(func.min(Result.id)).where(*own, Result.outcome.in_(_FAILED)))
        if first is None:
            return {}
        columns = (Result.id, Result.entry, Result.pipeline_id, Result.job_id, Job.shard, Result.fingerprint)
        query = select(Result.platform, *columns, Result.commit, Result.inputs, Result.outcome).join(
            Job, Job.id == Result.job_id
        )
        results: dict[str, dict[str, list[_ResultRow]]] = defaultdict(lambda: defaultdict(list))
        for row in self._session.execute(query.where(*own, Result.id >= first).order_by(Result.id)):
            results[row.platform][row.entry].append(_ResultRow._make(row[1:]))
        return results

    def _still_failing(self, rows: Sequence[_ResultRow]) -> list[TestReport]:
        failing: dict[str, TestReport] = {}
        for row in rows:
            for test in self._tests_of(row.id) if failing or row.outcome == "failed" else ():
                # A test that ran also clears an earlier failure to import its file.
                for name in containers(test.id) if test.outcome in ("passed", "flaky", "failed") else ():
                    failing.pop(name, None)
            failing |= {test.id: test for test in self._own_failures(row)}
        return list(failing.values())

    def _own_failures(self, row: _ResultRow) -> Iterator[TestReport]:
        """Yield a result's failures, except those that the merge base had too, as in an outage."""
        if row.outcome == "failed":
            causes = self._causes(row)
            failures = (test for test in self._tests_of(row.id) if test.outcome == "failed")
            yield from (test for test in failures if causes.get(test.id) != "fails_on_base")

    def _causes(self, row: _ResultRow) -> Mapping[str, Cause]:
        # The first pipeline to wait for a result is the one that ran it.
        query = select(ShardEntry.causes).filter_by(result_id=row.id).order_by(ShardEntry.id)
        return next(filter(None, self._session.scalars(query)), {})

    def _read_tests(self, result: int) -> tuple[TestReport, ...]:
        return self._session.scalars(select(Result.tests).filter_by(id=result)).one()

    def _read_spec(self, job: str) -> JobSpec:
        return self._session.scalars(select(Job.spec).filter_by(id=job)).one()

    def _read_entries(self, job: str) -> dict[str, EntrySpec]:
        return {entry.text: entry for entry in self._spec_of(job).entries}


def _any_failed(rows: Sequence[_ResultRow]) -> bool:
    return any(row.outcome in _FAILED for row in rows)


def _share_a_file(one: EntrySpec, other: EntrySpec) -> bool:
    paths, others = ([path_of(target) for target in targets_of(entry)] for entry in (one, other))
    return any(holds(path, another) or holds(another, path) for path in paths for another in others)
