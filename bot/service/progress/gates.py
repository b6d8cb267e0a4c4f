"""Works out a commit's gate from what is stored, and queues its status."""

from bot.forges.base import CommitStatus
from bot.links import pipeline_url
from bot.replies import commit_status
from bot.service.context import StoreContext
from bot.service.outbox.check_runs import follow_gate
from bot.service.outbox.queueing import queue_status
from bot.store.changes import pull_requests_with_head
from bot.store.database import Session
from bot.store.models import Change
from bot.store.pipelines import deciding_pipeline
from bot.store.voiding import ResultFilter, commits_relying_on, mark_voided, rests_on_voided_result
from bot.views import Gate
from pipelines.planning import verdict


def gate_of(context: StoreContext, session: Session, change: Change, commit: str) -> Gate:
    """Return the gate that the newest full run or override of this commit sets for this change."""
    pipeline = deciding_pipeline(session, change, commit)
    deciding = None
    if pipeline is not None:
        deciding = verdict.DecidingPipeline(
            state=pipeline.state,
            is_override=pipeline.command in ("skip", "reuse-pipeline"),
            retargeted=pipeline.base_branch != change.base_branch,
            rests_on_voided_result=pipeline.state == "success" and rests_on_voided_result(session, pipeline),
            hold=pipeline.hold,
        )
    state, reason = verdict.group_gate(deciding) if change.kind == "merge_group" else verdict.gate(deciding)
    number, detail = (pipeline.id, pipeline.summary) if pipeline else (None, "")
    merged_into = pipeline and pipeline.notes.merged_into
    base = (pipeline.base_branch, merged_into) if pipeline and merged_into else None
    description = commit_status.description(context.style, reason, pipeline=number, detail=detail, base=base)
    return Gate(state, reason, description, pipeline_url(context.settings, number) if number else None)


def publish_gate(context: StoreContext, session: Session, change: Change, commit: str) -> None:
    status = gate_status(context, session, change, commit)
    queue_status(context, session, change, commit, status)
    follow_gate(context, session, change, commit, status)


def gate_status(context: StoreContext, session: Session, change: Change, commit: str) -> CommitStatus:
    """Return the commit's status: the worst gate among the open pull requests with this head."""
    if change.kind == "branch":
        name, concerned = post_merge_context(context), [change]
    elif change.kind == "merge_group":
        name, concerned = context.settings.status_context, [change]
    else:
        name = context.settings.status_context
        concerned = list(pull_requests_with_head(session, change.repository, commit)) or [change]
    gates = {other.name: gate_of(context, session, other, commit) for other in concerned}
    state = verdict.worst_gate(gate.state for gate in gates.values())
    number, gate = next((number, gate) for number, gate in gates.items() if gate.state == state)
    description = commit_status.shared(number, gate.description) if len(gates) > 1 else gate.description
    return CommitStatus(context=name, state=state, description=description, url=gate.url)


def post_merge_context(context: StoreContext) -> str:
    """Return the name of a branch's status. It is not the gate's, as a pull request may have this head."""
    return f"{context.settings.status_context}/post-merge"


def void_results(context: StoreContext, session: Session, results: ResultFilter, *, reason: str) -> int:
    """Void results, and withdraw the green gates that rely on them. Return how many were evidence."""
    commits = commits_relying_on(session, results)
    voided = mark_voided(session, results, reason=reason, now=context.now())
    for change_id, commit in commits:
        change = session.get_one(Change, change_id)
        # Statuses count against the rate limit, and only an open head's status can allow a merge.
        if change.open and change.head == commit:
            publish_gate(context, session, change, commit)
    return voided
