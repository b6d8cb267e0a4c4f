"""Applies the `keep_*` settings: removes old logs, artifacts, rows and commits."""

import logging
import uuid
from dataclasses import dataclass
from datetime import timedelta

from bot.service.context import ServiceContext, StoreContext
from bot.store import pruning
from bot.store.leases import hold_lease
from pipelines.executors.base import Executor
from pipelines.worker.workspace.folder import remove

log = logging.getLogger(__name__)

_EVERY = timedelta(hours=1)
# GitHub can redeliver a webhook for this long. Only the stored event shows that it is a duplicate.
_REDELIVERY = timedelta(days=7)


@dataclass(frozen=True)
class Pruned:
    outputs: int
    pipelines: int
    results: int


def sweep(context: ServiceContext) -> None:
    """Remove expired workspaces. Once an hour, also remove everything else that is too old."""
    try:
        context.executor.sweep()
    finally:
        lease = "retention in terminals" if context.terminal else "retention"
        if hold_lease(context.database, uuid.uuid4().hex, name=lease, time=_EVERY, now=context.now()):
            log.info("%s", prune(context, context.executor))
            if not context.terminal:
                _prune_mirrors(context)


def prune(context: StoreContext, executor: Executor) -> Pruned:
    """Apply the `keep_*` settings. A terminal prunes only checkouts, since a service has its own settings."""
    settings, database, now = context.settings, context.database, context.now()
    scope = pruning.prune_scope(only_checkouts=context.terminal)
    # If a failure were deleted while an older pass can still be reused, that pass would count again.
    cutoff = now - timedelta(days=max(settings.keep_history_days, settings.reuse_days))
    outputs = _prune_outputs(context, executor, scope)
    pipelines = pruning.prune_shards(database, scope, cutoff)
    results = pruning.prune_results(database, scope, cutoff)
    pruning.prune_records(database, cutoff)
    pruning.prune_jobs(database, scope, cutoff)
    pruning.prune_waivers(database, scope, cutoff)
    may_come_again = max(_REDELIVERY, timedelta(minutes=settings.catch_up_minutes))
    pruning.prune_events_and_messages(database, scope, min(cutoff, now - may_come_again))
    return Pruned(outputs=outputs, pipelines=pipelines, results=results)


def _prune_outputs(context: StoreContext, executor: Executor, scope: pruning.PruneScope) -> int:
    """Remove the job folders that are too old, and then the oldest until the rest fit the size limit."""
    cutoff = context.now() - timedelta(days=context.settings.keep_output_days)
    with context.database.read() as session:
        outputs, in_use = pruning.stored_outputs(session, scope), pruning.outputs_in_use(session)
    excess = sum(output.size for output in outputs) - context.settings.keep_output_gb * 1e9
    removed = []
    for output in outputs:
        if output.job_id not in in_use and (output.created_at < cutoff or excess > 0):
            remove(executor.output(output.job_id))
            removed.append(output.job_id)
            excess -= output.size
    pruning.delete_outputs(context.database, removed)
    return len(removed)


def _prune_mirrors(context: ServiceContext) -> None:
    for repository in context.settings.repositories:
        with context.database.read() as session:
            keep = pruning.commits_in_use(session, repository)
        context.host.forget_commits(repository, keep=keep)
