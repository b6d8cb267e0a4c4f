"""Posts what a post-merge pipeline found: new failures, and the outcome of overrides' unproven entries."""

from hashlib import sha256

from bot.replies import post_merge
from bot.service.context import ServiceContext
from bot.service.outbox.queueing import queue_comment
from bot.store.changes import known_failures
from bot.store.database import Session
from bot.store.models import KnownFailure, Pipeline
from bot.store.overrides import overrides_verified_by
from bot.views import PipelineView, ShardView
from pipelines.worker.protocol.compare_errors import kind_of_error
from pipelines.worker.protocol.matching import containers
from pipelines.worker.protocol.spec_and_report import TestReport

_MAX_KINDS = 20
_MAX_NAME = 400


def report_new_failures(
    context: ServiceContext, session: Session, pipeline: Pipeline, view: PipelineView
) -> None:
    """Report each failure once until its test passes again: on the configured issue, or the commit."""
    stored = known_failures(session, pipeline.change)
    reported = {(failure.platform, failure.test): failure for failure in stored}
    failing: set[tuple[str, str]] = set()
    new: list[tuple[ShardView, TestReport]] = []
    for shard, test in view.problems():
        key = _key(shard, test.id)
        failing.add(key)
        if key not in reported:
            reported[key] = KnownFailure(change_id=pipeline.change_id, platform=key[0], test=key[1])
            session.add(reported[key])
        # One kind of error per line. Keeping several stops a test that alternates between two from being
        # reported every time.
        kinds = [] if reported[key].signature is None else reported[key].signature.split("\n")
        if (kind := _storable(kind_of_error(test))) not in kinds:
            reported[key].signature = "\n".join([*kinds, kind][-_MAX_KINDS:])
            new.append((shard, test))
    for key in (reported.keys() & _passing(view)) - failing:
        session.delete(reported[key])

    if new or view.notes.misses or view.notes.record_gaps:
        issue = context.settings.failure_issue
        queue_comment(
            context,
            session,
            pipeline.change,
            key=f"pipeline:{pipeline.id}:failures",
            body=post_merge.new_failures(context.style, view, new),
            commit=pipeline.commit,
            issue=str(issue) if issue else None,
            urgent=True,
        )


def report_overrides(
    context: ServiceContext, session: Session, pipeline: Pipeline, view: PipelineView
) -> None:
    for override in overrides_verified_by(session, pipeline):
        if view.state == "aborted":
            override.paid_by_id = None
            continue
        body = post_merge.unproven_results(
            context.style, view, override=override.pipeline_id, owed=override.unproven
        )
        queue_comment(
            context, session, override.pipeline.change, key=f"debt:{override.id}", body=body, urgent=True
        )


def _passing(view: PipelineView) -> set[tuple[str, str]]:
    """Return the keys of all that works: shards, entries, and passed tests with their files and classes."""
    found = set()
    for shard in view.shards:
        names = [shard.name] if shard.state in ("passed", "failed") else []
        names += [entry.entry for entry in shard.entries if entry.outcome in ("passed", "failed")]
        names += [
            holder for test in shard.tests if test.outcome == "passed" for holder in containers(test.id)
        ]
        found |= {_key(shard, name) for name in names}
    return found


def _key(shard: ShardView, name: str) -> tuple[str, str]:
    return shard.platform, _storable(name)


def _storable(text: str) -> str:
    """Hash text that the database would shorten or alter, so that it still matches when read back."""
    plain = len(text) <= _MAX_NAME and text.isprintable()
    return text if plain else sha256(text.encode(errors="surrogatepass")).hexdigest()
