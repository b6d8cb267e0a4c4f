"""A simulated base branch with GitHub's merge queue, in which every entry's group must pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count

from benchmarks.planning.reuse.replay import Commit, Replay, Run
from bot.pipeline_notes import QueuedPullRequest
from pipelines.planning.trees import Tree

# By path, a name for what a pull request does to that file.
Edits = Mapping[str, str]
NEW_FILE = "100644 blob first"


def merged(tree: Tree, edits: Edits) -> Tree:
    """Apply edits. They never conflict, and a file that two of them change differs from either's version."""
    return {**tree, **{path: f"{tree.get(path, NEW_FILE)}+{edit}" for path, edit in edits.items()}}


def reverted(tree: Tree, edits: Edits) -> Tree:
    kept = {path: (part for part in tree[path].split("+") if part != edit) for path, edit in edits.items()}
    return {**tree, **{path: "+".join(parts) for path, parts in kept.items()}}


@dataclass(eq=False)
class Entry:
    pull_request: QueuedPullRequest
    edits: Edits
    # Called when it leaves the queue, with whether it landed.
    then: Callable[[bool], None]
    tries: int = 0
    group: Run | None = None
    ended: bool = False


class MergeQueue:
    def __init__(self, replay: Replay, tip: Commit, *, moved: Callable[[], None]) -> None:
        self.tip = tip
        self._replay = replay
        self._moved = moved
        self._entries: list[Entry] = []
        self._serial = count(1)

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._build(len(self._entries) - 1)

    def push(self, tree: Tree) -> None:
        """Push past the queue, which rebuilds every group."""
        self.tip = Commit(f"push to the base {next(self._serial)}", tree, self.tip.catalog, self.tip.tree)
        self._moved()
        self._build(0)

    def _build(self, first: int) -> None:
        """Build the groups from this place on, each in place of its entry's earlier one."""
        for place, entry in enumerate(self._entries[first:], first):
            ahead = self._entries[place - 1].group if place else None
            parent = ahead.commit if ahead else self.tip
            entry.tries, entry.ended = entry.tries + 1, False
            number = entry.pull_request.number
            name = f"group {number} {entry.tries}"
            entry.group = self._replay.start(
                "merge_group",
                number,
                Commit(name, merged(parent.tree, entry.edits), parent.catalog, parent.tree),
                label=name,
                then=self._group_ended,
                held=[held.pull_request for held in self._entries[: place + 1]],
            )

    def _group_ended(self, run: Run) -> None:
        next(entry for entry in self._entries if entry.group is run).ended = True
        while self._entries and self._entries[0].ended:
            entry = self._entries.pop(0)
            assert entry.group is not None
            if entry.group.passes:
                self.tip = entry.group.commit
                self._replay.land(entry.group)
                self._moved()
            else:
                self._build(0)
            entry.then(entry.group.passes)
