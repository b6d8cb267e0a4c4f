"""Keeps a new run from hiding an earlier failure that depends on test order.

The failed entry runs again, in one job with the entries that ran before it.
"""

from collections.abc import Mapping, Sequence

from pipelines.catalog.model import Entry
from pipelines.planning.model import OpenFailure, PlannedEntry, RunReason
from pipelines.worker.protocol.spec_and_report import EntrySpec


def reopen(entries: Sequence[PlannedEntry], failures: Mapping[str, OpenFailure]) -> list[list[str]]:
    """Mark a stage's failed entries and their predecessors to run. Return the groups that share a job."""
    by_text = {entry.spec.text: entry for entry in entries if entry.action != "waived"}
    groups = []
    for text, failure in failures.items():
        entry = by_text[text]
        before = [by_text[other] for other in failure.before if other in by_text and other != text]
        after = [by_text[other] for other in failure.after if other in by_text]
        # A running job was planned by these same rules, so it already has the predecessors.
        if entry.adopted or _is_resolved(entry, failure, [*before, *after]):
            continue
        _make_run(entry, RunReason("failed", str(failure.pipeline)))
        entry.earlier_failures = failure.tests
        entry.imports = tuple(other.spec for other in after if not other.spec.isolated)
        for other in before:
            _make_run(other, RunReason("predecessor", text))
        for member in (*before, entry) if before or after else ():
            member.grouped = True
        if before:
            groups.append([*(other.spec.text for other in before), text])
    return groups


def with_other_parts(failure: OpenFailure, failed: EntrySpec, listed: Sequence[Entry]) -> OpenFailure:
    """Give a part whose failure is unexplained all the other files of its folder, as plain pytest would.

    It may need what they do when they run or are imported, and have run without them.
    """
    if not (failure.is_unexplained and failed.within):
        return failure
    parts = [
        entry.text for entry in listed if (entry.within, entry.options) == (failed.within, failed.options)
    ]
    place = parts.index(failed.text)
    before, after = (*failure.before, *parts[:place]), (*failure.after, *parts[place + 1 :])
    return failure._replace(before=tuple(dict.fromkeys(before)), after=tuple(dict.fromkeys(after)))


def share_shards(shard_of: dict[str, int], groups: Sequence[Sequence[str]]) -> None:
    """Move each group to the shard of its last entry. Groups that overlap end in one shard."""
    merged: dict[str, set[str]] = {}
    for group in groups:
        members = set(group).union(*(merged.get(text, ()) for text in group))
        merged |= dict.fromkeys(members, members)
        shard_of |= dict.fromkeys(members, shard_of[group[-1]])


def _is_resolved(entry: PlannedEntry, failure: OpenFailure, others: Sequence[PlannedEntry]) -> bool:
    """Return whether the pass that the entry would reuse ran under the same conditions as the failure."""
    if entry.action != "reused" or entry.evidence is None:
        return False
    if failure.tests:
        # Only the newest result counts, because it retried these tests. It can be a pass that still lists
        # them, if they have been waived since.
        return entry.evidence.result == failure.newest_result
    # The files differ from the failure's, as after a revert. The pass counts if it came from the same job as
    # the results of the other entries.
    return all(other.evidence and other.evidence.job == entry.evidence.job for other in others)


def _make_run(entry: PlannedEntry, reason: RunReason) -> None:
    if entry.action == "reused":
        entry.action, entry.why, entry.evidence = "run", reason, None
    entry.adopted = None
