"""Reads merge groups from the names of their branches, `gh-readonly-queue/BASE/pr-NUMBER-SHA`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from bot.forges.base import MergeGroup

QUEUE_PREFIX = "gh-readonly-queue/"
_NAME = re.compile(rf"{QUEUE_PREFIX}(.+)/pr-([1-9][0-9]{{0,17}})-([0-9a-f]{{40}}|[0-9a-f]{{64}})")


class QueueBranch(NamedTuple):
    base_branch: str
    number: str
    parent: str


def read_queue_branch(branch: str) -> QueueBranch | None:
    match = _NAME.fullmatch(branch)
    return QueueBranch(*match.groups()) if match else None


def groups_in_order(tips: Mapping[str, str]) -> list[MergeGroup]:
    """Return the groups among these branches and their tips. Each comes after the one that it is built on."""
    groups = [
        MergeGroup(
            number=name.number, base_branch=name.base_branch, branch=branch, commit=tip, parent=name.parent
        )
        for branch, tip in tips.items()
        if (name := read_queue_branch(branch))
    ]
    parents = {group.commit: group.parent for group in groups}

    def place(group: MergeGroup) -> int:
        ahead, commit = set(), group.parent
        # A group that adds nothing may have its parent's commit.
        while commit in parents and commit not in ahead:
            ahead.add(commit)
            commit = parents[commit]
        return len(ahead)

    return sorted(groups, key=lambda group: (group.base_branch, place(group), int(group.number)))
