"""Which files can affect which entries."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from pipelines.catalog.load import is_catalog_file
from pipelines.catalog.model import Entry, InputRule, Stage, StageTable
from pipelines.catalog.patterns import matching
from pipelines.planning.trees import SYMLINK_MODE, Tree, paths_under
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.paths import entry_paths, repository_path

# A set of input rules, by their places in the table.
Rules = frozenset[int]

# pytest loads these from every folder above a test file.
_LOADED_FROM_ABOVE = ("conftest.py", "__init__.py")


@dataclass(frozen=True)
class Reach:
    """What affects an entry beside the files that affect them all."""

    rules: Rules
    # Its own test files and folders, from the repository's root.
    own: tuple[str, ...]


class FileGroups:
    """Paths, grouped by the rules that narrow them. The group with no rules affects every entry."""

    def __init__(self, paths: Iterable[str], rules: Sequence[InputRule], idle: Rules) -> None:
        # The catalog's own files count through their effect, which the fingerprint covers separately.
        self.paths = sorted(path for path in paths if not is_catalog_file(path))
        self._present = set(self.paths)
        rules_of: dict[str, list[int]] = defaultdict(list)
        for number, rule in enumerate(rules):
            for path in matching(rule.paths, self.paths):
                rules_of[path].append(number)
        self.groups: dict[Rules, list[str]] = defaultdict(list)
        for path in self.paths:
            narrowing = frozenset(rules_of.get(path, ()))
            self.groups[narrowing if narrowing.isdisjoint(idle) else frozenset()].append(path)

    def groups_in(self, reach: Rules) -> list[Rules]:
        return [group for group in self.groups if not group or not group.isdisjoint(reach)]

    def tests_at(self, target: str) -> Sequence[str]:
        """List the files that pytest would look through for a target."""
        return [target] if target in self._present else paths_under(self.paths, target)

    def own_files(self, target: str) -> list[str]:
        """List a target's files, and those above it that it needs: conftest.py, a submodule or a link."""
        above = []
        folder = target
        while folder.strip("/"):
            folder = posixpath.dirname(folder)
            above += [folder, *(posixpath.join(folder, name) for name in _LOADED_FROM_ABOVE)]
        return [*self.tests_at(target), *(path for path in above if path in self._present)]

    def affecting(self, reaches: Collection[Reach]) -> list[str]:
        """List, sorted, the paths that affect any of some entries."""
        if not reaches:
            return []
        rules = frozenset[int]().union(*(reach.rules for reach in reaches))
        targets = {target for reach in reaches for target in reach.own}
        shared = (path for group in self.groups_in(rules) for path in self.groups[group])
        return sorted({*shared, *(path for target in targets for path in self.own_files(target))})

    def first_affecting(self, reach: Reach) -> str | None:
        """Name one path that affects an entry, its own if there is one, without listing them all."""
        own = (path for target in reach.own for path in self.own_files(target))
        shared = (self.groups[group][0] for group in self.groups_in(reach.rules))
        return next(own, None) or min(shared, default=None)


class Inputs:
    """A commit's files under a table's `inputs` rules.

    A file affects every entry unless a rule narrows it, and the targets of several rules add up.
    """

    def __init__(self, tree: Tree, table: StageTable, *, added: Collection[str] = ()) -> None:
        self._tree = tree
        self._rules = table.inputs
        self._root = posixpath.normpath(table.tests_root)
        self._narrow = frozenset(number for number, rule in enumerate(self._rules) if rule.affects)

        tests = entry_paths(self._root, tree)
        self._aimed_at: dict[str, set[int]] = defaultdict(set)
        idle = set()
        for number in self._narrow:
            targets = matching(self._rules[number].affects, tests)
            if not targets:
                # Its tests were renamed or mistyped; trusting it would let changes through untested.
                idle.add(number)
            for test in targets:
                self._aimed_at[repository_path(self._root, test)].add(number)
        self._idle = frozenset(idle)
        for path in added:
            # No rule was written with this test in mind.
            self._aimed_at[path] = set(self._narrow)

        self._target_rules: dict[str, Rules] = {}
        self._target_digests: dict[str, str] = {}
        self._shared_digests: dict[Rules, str] = {}

    def group(self, paths: Iterable[str]) -> FileGroups:
        """Group any paths, such as those that differ from another commit, under the same rules."""
        return FileGroups(paths, self._rules, self._idle)

    def reach(self, stage: Stage, entry: Entry) -> Reach:
        if stage.run is not None:
            return Reach(self._narrow, ())
        targets = [path_of(target) for target in entry.targets] or ["."]
        own = tuple(posixpath.normpath(repository_path(self._root, target)) for target in targets)
        rules = frozenset[int]().union(*map(self._rules_for, own))
        return Reach(rules if stage.kind == "test" else rules | self._narrow, own)

    def digest(self, reach: Reach) -> str:
        """Digest the path, mode and content of every file that affects an entry."""
        if reach.rules not in self._shared_digests:
            digests = sorted(self._group_digests[group] for group in self._files.groups_in(reach.rules))
            self._shared_digests[reach.rules] = sha256("".join(digests).encode()).hexdigest()
        for target in reach.own:
            if target not in self._target_digests:
                self._target_digests[target] = self._digest(self._files.own_files(target))
        own = "".join(self._target_digests[target] for target in reach.own)
        return sha256((self._shared_digests[reach.rules] + own).encode()).hexdigest()

    def rules_matching(self, paths: Sequence[str]) -> list[InputRule]:
        return [rule for rule in self._rules if matching(rule.paths, paths)]

    @cached_property
    def _files(self) -> FileGroups:
        return self.group(self._tree)

    @cached_property
    def _group_digests(self) -> dict[Rules, str]:
        return {group: self._digest(paths) for group, paths in self._files.groups.items()}

    def _rules_for(self, target: str) -> Rules:
        if target not in self._target_rules:
            tests = self._files.tests_at(target)
            if any(self._tree[path].startswith(SYMLINK_MODE) for path in self._files.own_files(target)):
                # A link's content may be any file, even one that is said to affect nothing.
                rules = frozenset(range(len(self._rules)))
            elif not tests:
                # The tests are in a submodule or generated, where no `affects` can name them.
                rules = self._narrow
            else:
                rules = frozenset(number for test in tests for number in self._aimed_at.get(test, ()))
            self._target_rules[target] = rules
        return self._target_rules[target]

    def _digest(self, paths: Iterable[str]) -> str:
        listing = "\0".join(f"{self._tree[path]}\t{path}" for path in paths)
        return sha256(listing.encode(errors="surrogateescape")).hexdigest()
