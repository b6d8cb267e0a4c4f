"""A commit's gate, worked out from what is stored each time that it may have changed."""

from sqlalchemy import ColumnElement, or_, select, update
from sqlalchemy.orm import Session

from bot.forges.base import Status
from bot.links import pipeline_url
from bot.replies import statuses
from bot.service.context import StoreContext
from bot.service.outbox import messages
from bot.store.changes import deciding_pipeline, rests_on_voided_result
from bot.store.models import Change, Pipeline, Result, Shard, ShardEntry
from bot.views import Gate
from pipelines.planning import verdict


def gate_of(desk: StoreContext, session: Session, change: Change, commit: str) -> Gate:
    """Give the gate that the newest full run or override of this commit sets for this change."""
    pipeline = deciding_pipeline(session, change, commit)
    deciding = (
        None
        if pipeline is None
        else verdict.Deciding(
            state=pipeline.state,
            is_override=pipeline.command in ("skip", "reuse-pipeline"),
            retargeted=pipeline.base_branch != change.base_branch,
            rests_on_voided_result=pipeline.state == "success" and rests_on_voided_result(session, pipeline),
            hold=pipeline.hold,
        )
    )
    state, reason = verdict.gate(deciding)
    number, detail = (pipeline.id, pipeline.summary) if pipeline else (None, "")
    description = statuses.description(desk.style, reason, pipeline=number, detail=detail)
    return Gate(state, reason, description, pipeline_url(desk.settings, number) if number else None)


def publish_gate(desk: StoreContext, session: Session, change: Change, commit: str) -> None:
    messages.set_status(desk, session, change, commit, gate_status(desk, session, change, commit))


def gate_status(desk: StoreContext, session: Session, change: Change, commit: str) -> Status:
    """Give the commit's status. It is the worst of the gates of the open pull requests that it heads."""
    if change.kind == "branch":
        gate = gate_of(desk, session, change, commit)
        return Status(
            context=post_merge_context(desk), state=gate.state, description=gate.description, url=gate.url
        )

    heads = select(Change).filter_by(
        repository=change.repository, kind="pull_request", head=commit, open=True
    )
    concerned = session.scalars(heads.order_by(Change.id)).all() or [change]
    gates = {other.name: gate_of(desk, session, other, commit) for other in concerned}
    state = verdict.worst(gate.state for gate in gates.values())
    number, gate = next((number, gate) for number, gate in gates.items() if gate.state == state)
    description = statuses.shared(number, gate.description) if len(gates) > 1 else gate.description
    return Status(context=desk.settings.status_context, state=state, description=description, url=gate.url)


def post_merge_context(desk: StoreContext) -> str:
    """Name a branch's status. It is not the gate's, since the commit may head a pull request too."""
    return f"{desk.settings.status_context}/post-merge"


def void_results(desk: StoreContext, session: Session, which: ColumnElement[bool], *, reason: str) -> int:
    """Void results, withdraw the green that rests on them, and count those that were evidence."""
    live = select(Result.id).where(which, Result.voided_at.is_(None))
    users = select(Shard.pipeline_id).join(ShardEntry).where(ShardEntry.result_id.in_(live))
    resting = select(Pipeline.change_id, Pipeline.commit).where(
        Pipeline.decides,
        Pipeline.state == "success",
        or_(Pipeline.id.in_(users), Pipeline.source_id.in_(users)),
    )
    commits = session.execute(resting.distinct()).all()
    voided = session.scalars(
        update(Result)
        .where(Result.id.in_(live))
        .values(voided_at=desk.now(), void_reason=reason)
        .returning(Result.vouches)
    ).all()
    for change_id, commit in commits:
        change = session.get_one(Change, change_id)
        # Statuses are rationed, and only a head's can let something be merged.
        if change.open and change.head == commit:
            publish_gate(desk, session, change, commit)
    return sum(voided)
