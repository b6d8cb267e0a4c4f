"""`stagebot admin queue`."""

import json
from typing import Any

from sqlalchemy import func, select, true

from bot.replies.markup import one_line, table
from bot.service.context import StoreContext
from bot.service.dispatch.job_queue import in_turn, jobs_held, queued_jobs
from bot.store.models import Change, ExcludedNode, InboxEvent, JobRetry, Message
from bot.store.models.changes import is_checkout
from bot.store.models.pipelines import LIVE_STATES
from bot.store.pauses import active_pauses

_Row = dict[str, Any]


def print_queue(desk: StoreContext, *, as_json: bool) -> None:
    queue = _read(desk)
    if as_json:
        print(json.dumps(queue, indent=2))
        return
    for title, name in (
        ("Jobs", "jobs"),
        ("Paused platforms", "pauses"),
        ("Excluded nodes", "excluded_nodes"),
    ):
        if rows := queue[name]:
            cells = [[one_line(str(value or "")) for value in row.values()] for row in rows]
            print(f"{title}:\n{table(list(rows[0]), cells)}\n")
    print(f"Jobs: {len(queue['jobs'])}. Events to handle: {queue['events']}.", end=" ")
    print(f"Messages to send: {queue['messages']}.")


def _read(desk: StoreContext) -> dict[str, Any]:
    """Give the jobs that the executor has, then the ready ones in their turn, then the rest."""
    with desk.database.read() as session:
        live = queued_jobs(session, true(), *LIVE_STATES)
        ready = in_turn(session, [job for job in live if job.state == "ready"], jobs_held(session, true()))
        ordered = [
            *(j for j in live if j.state == "submitted"),
            *ready,
            *(j for j in live if j.state == "blocked"),
        ]
        setbacks = {setback.job_id: setback.error for setback in session.scalars(select(JobRetry))}
        changes = {change: session.get_one(Change, change) for change in {job.change_id for job in live}}
        jobs: list[_Row] = [
            {
                "pipeline": job.pipeline_id,
                "change": _name(changes[job.change_id]),
                "stage": job.shard,
                "platform": job.platform,
                "state": "stopping" if job.stop_requested_at else job.state,
                "priority": "probe" if job.purpose == "probe" else "high" if job.high_priority else "normal",
                "created": job.created_at.isoformat(timespec="seconds"),
                "job": job.id,
                "trouble": setbacks.get(job.id),
            }
            for job in ordered
        ]
        pauses = sorted(active_pauses(session, desk.now()).values(), key=lambda pause: pause.platform)
        nodes = session.scalars(select(ExcludedNode).order_by(ExcludedNode.node))
        return {
            "jobs": jobs,
            "pauses": [
                {
                    "platform": p.platform,
                    "until": p.expires_at.isoformat(timespec="seconds"),
                    "by": p.who,
                    "reason": p.reason,
                }
                for p in pauses
            ],
            "excluded_nodes": [
                {
                    "node": n.node,
                    "since": n.created_at.isoformat(timespec="seconds"),
                    "by": n.who,
                    "reason": n.reason,
                }
                for n in nodes
            ],
            "events": session.scalar(select(func.count()).where(InboxEvent.handled_at.is_(None))),
            "messages": session.scalar(select(func.count()).where(Message.due_at.is_not(None))),
        }


def _name(change: Change) -> str:
    numbered = change.kind == "pull_request" and not is_checkout(change.repository)
    return f"{change.repository}{'#' if numbered else ' '}{change.name}"
