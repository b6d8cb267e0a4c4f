"""What failed in a pipeline, grouped as in its reply."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.replies.advice import advice_for
from bot.store.models import Result, Shard, ShardEntry, TestRun
from bot.store.pipeline_view import entry_views
from bot.views import EntryFailure, EntryView, ShardView, failures_in
from bot.web.api.entries import entry_ids
from bot.web.api.entry_groups import EntryGroup, entry_groups, sampled_view
from bot.web.api.pipelines import find_pipeline
from bot.web.common.context import WebContext
from bot.web.common.paging import Page, PageRequest, encode_key
from pipelines.triage.groups import SimilarFailures, group_failures
from pipelines.worker.protocol.spec_and_report import Cause

# Each failure has a traceback to load, so a page ends with the entry that brings it to 500 failures.
ENOUGH_FAILURES = 500
_ENTRIES_AT_ONCE = 20


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Where a failure happened. `name` is a test's id, or an entry's text if no test explains it.

    It was raised at `line` of `path`, which is "" if unknown. `passed_on` are other SMs on which it passed.
    """

    name: str
    is_test: bool
    stage: str
    entry: int
    job: str
    path: str
    line: int
    passed_on: list[int]


@dataclass(frozen=True, kw_only=True)
class FailureGroup:
    """Failures with one cause and one signature; the message and the details are the first one's.

    `advice` is Markdown, `command` reproduces them, and `waivers` are lines for `waiver_file`.
    """

    cause: Cause
    message: str
    details: str
    failures: list[Failure]
    advice: str
    command: str | None
    waivers: list[str]
    waiver_file: str


def failure_groups(
    session: Session,
    context: WebContext,
    paging: PageRequest,
    pipeline: int,
    groups: Sequence[EntryGroup] = (),
) -> Page[FailureGroup]:
    """Pass the pipeline's `entry_groups` as `groups` if they are already loaded."""
    row = find_pipeline(session, pipeline)
    entries, following = _failed_entries(session, paging, pipeline)
    if not entries:
        return Page([], None)
    view = sampled_view(session, row, groups or entry_groups(session, pipeline), entries)
    style = context.as_seen_by(row.change).style
    passed_on = _sms_passed_on(session, pipeline, entries)
    ids = {entry.id for entry in entries}
    failures = [
        ((shard, found), found.report)
        for shard in view.shards
        for found in failures_in([entry for entry in shard.entries if entry.id in ids])
    ]

    def failure(shard: ShardView, found: EntryFailure) -> Failure:
        entry, report, is_test = found
        return Failure(
            name=report.id,
            is_test=is_test,
            stage=entry.shard,
            entry=entry.id,
            job=entry.job or "",
            path=report.path,
            line=report.line,
            passed_on=sorted(passed_on[report.id] - {shard.sm or 0}),
        )

    def described(group: SimilarFailures[tuple[ShardView, EntryFailure]]) -> FailureGroup:
        advice = advice_for(style, view, [(shard, report) for (shard, _), report in group.failures])
        return FailureGroup(
            cause=group.cause,
            message=group.failures[0][1].message,
            details=group.failures[0][1].details,
            failures=[failure(*place) for place, _ in group.failures],
            advice=" ".join(advice.sentences),
            command=advice.command,
            waivers=list(advice.waivers),
            waiver_file=view.notes.waiver_file,
        )

    return Page([described(group) for group in group_failures(failures)], following)


def _failed_entries(
    session: Session, paging: PageRequest, pipeline: int
) -> tuple[list[EntryView], str | None]:
    """Return a page of the failed entries, with their tests, and the key of the next page."""
    failed = (
        select(ShardEntry.id)
        .join(Shard)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == pipeline, Result.outcome.in_(("failed", "error")))
        # This saves reading most results. A failure in a passed shard is tolerated, so it has causes.
        .where((Shard.state != "passed") | ShardEntry.causes.is_not(None))
    )
    ids = entry_ids(session, paging, failed)
    entries: list[EntryView] = []
    failure_count = 0
    for entry in _in_batches(session, ids[: paging.limit]):
        entries.append(entry)
        failure_count += len(failures_in([entry]))
        if failure_count >= ENOUGH_FAILURES:
            break
    return entries, encode_key(entries[-1].id) if entries and entries[-1].id != ids[-1] else None


def _in_batches(session: Session, ids: Sequence[int]) -> Iterator[EntryView]:
    """Load a few entries at a time: their tracebacks are large, and the page may be full after the first."""
    for start in range(0, len(ids), _ENTRIES_AT_ONCE):
        batch = ids[start : start + _ENTRIES_AT_ONCE]
        yield from entry_views(session, ShardEntry.id.in_(batch), with_tests=True)


def _sms_passed_on(session: Session, pipeline: int, entries: Sequence[EntryView]) -> dict[str, set[int]]:
    """Return, by test of these entries, the SMs on which it passed in the pipeline."""
    query = (
        select(TestRun.test, TestRun.sm)
        .join_from(Shard, ShardEntry)
        .join(TestRun, TestRun.result_id == ShardEntry.result_id)
        .where(Shard.pipeline_id == pipeline, ShardEntry.entry.in_({entry.entry for entry in entries}))
        .where(TestRun.outcome == "passed", ShardEntry.id.not_in([entry.id for entry in entries]))
    )
    sms = defaultdict(set)
    for test, sm in session.execute(query):
        sms[test].add(sm)
    return sms
