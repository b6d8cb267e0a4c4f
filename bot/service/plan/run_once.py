"""Narrows a run with `--once` to what plain pytest would collect for the same test ids."""

from collections.abc import Sequence
from dataclasses import replace

from bot.service.plan.revisions import Revision
from pipelines.catalog.model import Entry
from pipelines.planning.planner import StageRequest
from pipelines.worker.protocol.matching import holds, normal_id, path_of
from pipelines.worker.protocol.spec_and_report import TestFilter
from pipelines.worker.protocol.tests_root import repository_path


def narrowed(
    revision: Revision, requests: Sequence[StageRequest], patterns: Sequence[str]
) -> list[StageRequest]:
    """Make the selected tests run afresh. If every pattern starts with a file, collect only those ids."""
    # The entry's filter applies a wildcard, within the file.
    ids = [normal_id(path_of(pattern) if "*" in pattern else pattern) for pattern in patterns]
    root = revision.catalog.table.tests_root
    all_are_ids = all(repository_path(root, path_of(one)) in revision.files.tree for one in ids)

    def narrow(request: StageRequest) -> StageRequest:
        if request.only is None:
            return request
        # A filter, even an empty one, keeps the result from counting for the whole entry or from being
        # a retry of its earlier failure, which would bring in the entries that ran before it.
        chosen = [(entry, only or TestFilter()) for entry, only in request.only]
        exact = [
            (replace(entry, targets=targets, within=(), rest=None), only)
            for entry, only in chosen
            if all_are_ids and (targets := _common_targets(entry, ids))
        ]
        return replace(request, only=exact or chosen, force_run=True)

    return [narrow(request) for request in requests]


def _common_targets(entry: Entry, ids: Sequence[str]) -> tuple[str, ...]:
    common = (
        one if holds(target, one) else target
        for target in map(normal_id, entry.targets)
        for one in ids
        if holds(target, one) or holds(one, target)
    )
    return tuple(dict.fromkeys(common))
