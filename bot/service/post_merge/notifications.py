"""What the end of a post-merge pipeline has to tell: new failures, and how the overrides' debts came out."""

from hashlib import sha256

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.replies import pipelines, plans
from bot.service.context import ServiceContext
from bot.service.outbox import messages
from bot.store.models import KnownFailure, Override, Pipeline
from bot.views import PipelineView, ShardView
from pipelines.worker.protocol.matching import containers
from pipelines.worker.protocol.model import TestReport
from pipelines.worker.protocol.signatures import kind_of_error

_MAX_KINDS = 20
_MAX_NAME = 400


def report_new_failures(
    context: ServiceContext, session: Session, pipeline: Pipeline, view: PipelineView
) -> None:
    """Report each failure once until its test passes again: on the configured issue, or the commit."""
    stored = session.scalars(select(KnownFailure).filter_by(change_id=pipeline.change_id))
    known = {(failure.platform, failure.test): failure for failure in stored}
    failing: set[tuple[str, str]] = set()
    new: list[tuple[ShardView, TestReport]] = []
    for shard, test in view.problems():
        key = _key(shard, test.id)
        failing.add(key)
        if key not in known:
            known[key] = KnownFailure(change_id=pipeline.change_id, platform=key[0], test=key[1])
            session.add(known[key])
        # One a line. All are kept, or a test that fails in two ways by turns would be news every time.
        kinds = [] if known[key].signature is None else known[key].signature.split("\n")
        if (kind := _storable(kind_of_error(test))) not in kinds:
            known[key].signature = "\n".join([*kinds, kind][-_MAX_KINDS:])
            new.append((shard, test))
    for key in (known.keys() & _passing(view)) - failing:
        session.delete(known[key])

    if new or view.notes.misses:
        issue = context.settings.failure_issue
        messages.say(
            context,
            session,
            pipeline.change,
            key=f"pipeline:{pipeline.id}:failures",
            body=pipelines.new_failures(context.style, view, new),
            commit=pipeline.commit,
            issue=str(issue) if issue else None,
            urgent=True,
        )


def report_debts(context: ServiceContext, session: Session, pipeline: Pipeline, view: PipelineView) -> None:
    for override in session.scalars(select(Override).filter_by(paid_by_id=pipeline.id)).all():
        if view.state == "aborted":
            override.paid_by_id = None
            continue
        body = plans.debt_report(context.style, view, override=override.pipeline_id, owed=override.unproven)
        messages.say(
            context, session, override.pipeline.change, key=f"debt:{override.id}", body=body, urgent=True
        )


def _passing(view: PipelineView) -> set[tuple[str, str]]:
    """Name what has shown itself sound, in every form under which a problem can be known."""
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
    """Hash what the database would cut or mend, since that could not be recognised when it is read back."""
    plain = len(text) <= _MAX_NAME and text.isprintable()
    return text if plain else sha256(text.encode(errors="surrogatepass")).hexdigest()
