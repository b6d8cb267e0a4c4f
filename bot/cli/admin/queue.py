"""`stagebot admin queue`."""

import argparse
import json
from typing import Any

from bot.replies.markup import one_line, table
from bot.service.context import StoreContext
from bot.service.dispatch.job_order import in_submission_order
from bot.store.backlog import read_backlog
from bot.store.changes import ALL_CHANGES
from bot.store.job_queue import count_submitted, queued_jobs, retry_errors
from bot.store.models import Change
from bot.store.models.changes import is_checkout
from bot.store.models.pipelines import LIVE_STATES
from bot.store.nodes import excluded_nodes
from bot.store.pauses import active_pauses

_TITLES = {"jobs": "Jobs", "pauses": "Paused platforms", "excluded_nodes": "Excluded nodes"}


def describe_queue(context: StoreContext, options: argparse.Namespace) -> str:
    queue = _read(context)
    if options.json:
        return json.dumps(queue, indent=2)
    text = ""
    for name, title in _TITLES.items():
        if rows := queue[name]:
            cells = [[one_line(str(value or "")) for value in row.values()] for row in rows]
            text += f"{title}:\n{table(list(rows[0]), cells)}\n\n"
    text += f"Jobs: {len(queue['jobs'])}. Events to handle: {queue['events']}. "
    return text + f"Messages to send: {queue['messages']}."


def _read(context: StoreContext) -> dict[str, Any]:
    """Return the queue. Submitted jobs come first, then ready ones in order, then blocked ones."""
    with context.database.read() as session:
        live = queued_jobs(session, ALL_CHANGES, *LIVE_STATES)
        ready = in_submission_order(
            session, [job for job in live if job.state == "ready"], count_submitted(session, ALL_CHANGES)
        )
        ordered = [
            *(j for j in live if j.state == "submitted"),
            *ready,
            *(j for j in live if j.state == "blocked"),
        ]
        errors = retry_errors(session)
        jobs = [
            {
                "pipeline": job.pipeline_id,
                "change": _name(session.get_one(Change, job.change_id)),
                "stage": job.shard,
                "platform": job.platform,
                "state": "stopping" if job.stop_requested_at else job.state,
                "priority": "probe" if job.purpose == "probe" else "high" if job.high_priority else "normal",
                "created": job.created_at.isoformat(timespec="seconds"),
                "job": job.id,
                "trouble": errors.get(job.id),
            }
            for job in ordered
        ]
        pauses = sorted(active_pauses(session, context.now()).values(), key=lambda pause: pause.platform)
        nodes = excluded_nodes(session).values()
        backlog = read_backlog(session)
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
            "events": backlog.events,
            "messages": backlog.messages,
        }


def _name(change: Change) -> str:
    numbered = change.kind == "pull_request" and not is_checkout(change.repository)
    return f"{change.repository}{'#' if numbered else ' '}{change.name}"
