"""Keeps a new run from erasing a failure: the entry runs again, in one job with those that preceded it."""

from collections.abc import Mapping, Sequence

from pipelines.planning.plan import OpenFailure, PlannedEntry, Why


def reopen(entries: Sequence[PlannedEntry], failures: Mapping[str, OpenFailure]) -> list[list[str]]:
    """Make a stage's failed entries and their predecessors run, and list the groups that must share a job."""
    by_text = {entry.spec.text: entry for entry in entries if entry.action != "waived"}
    groups = []
    for text, failure in failures.items():
        entry = by_text[text]
        before = [by_text[other] for other in failure.before if other in by_text and other != text]
        after = [by_text[other] for other in failure.after if other in by_text]
        # A job that is still running was planned under these same rules.
        if entry.adopted or _is_answered(entry, failure, [*before, *after]):
            continue
        _make_run(entry, Why("failed", str(failure.pipeline)))
        entry.earlier_failures = failure.tests
        entry.imports = tuple(other.spec for other in after if not other.spec.isolated)
        for other in before:
            _make_run(other, Why("predecessor", text))
        for member in (*before, entry) if before or after else ():
            member.grouped = True
        if before:
            groups.append([*(other.spec.text for other in before), text])
    return groups


def share_shards(dealt: dict[str, int], groups: Sequence[Sequence[str]]) -> None:
    """Move each group to the shard of its last entry. Groups that overlap end in one shard."""
    merged: dict[str, set[str]] = {}
    for group in groups:
        members = set(group).union(*(merged.get(text, ()) for text in group))
        merged |= dict.fromkeys(members, members)
        dealt |= dict.fromkeys(members, dealt[group[-1]])


def _is_answered(entry: PlannedEntry, failure: OpenFailure, others: Sequence[PlannedEntry]) -> bool:
    """Say whether the pass that the entry would reuse met the same conditions as the failure."""
    if entry.action != "reused" or entry.evidence is None:
        return False
    if failure.tests:
        # Only a run that continued their trial will do. It passes with them still open if they are waived.
        return entry.evidence.result == failure.newest_result
    # As after a revert: the entry has passed on these inputs, in one job with the others on theirs.
    return all(other.evidence and other.evidence.job == entry.evidence.job for other in others)


def _make_run(entry: PlannedEntry, why: Why) -> None:
    if entry.action == "reused":
        entry.action, entry.why, entry.evidence = "run", why, None
    entry.adopted = None
