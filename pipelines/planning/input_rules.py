"""Applies the stage table's `inputs` rules: which files can affect which entries."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256

from pipelines.catalog.load import is_catalog_file
from pipelines.catalog.model import Entry, InputRule, Stage, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.planning.trees import SYMLINK_MODE, Tree, paths_under
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.tests_root import entry_paths, repository_path

# A set of input rules, as indexes into the table's `inputs`.
Rules = frozenset[int]

# pytest loads these from every folder above a test file.
_LOADED_FROM_ABOVE = ("conftest.py", "__init__.py")


@dataclass(frozen=True)
class EntryInputs:
    """The inputs of one entry, apart from the files that affect every entry."""

    # The rules whose `paths` affect it.
    rules: Rules
    # Its own test files and folders, relative to the repository's root.
    own: tuple[str, ...]


class FileGroups:
    """Paths, grouped by the set of rules that match them. The group with no rules affects every entry."""

    def __init__(self, paths: Iterable[str], rules: Sequence[InputRule], ignored_rules: Rules) -> None:
        # Leave out the catalog's files: the other two parts of a fingerprint cover their effect.
        self.paths = sorted(path for path in paths if not is_catalog_file(path))
        self._present = set(self.paths)
        rules_of: dict[str, list[int]] = defaultdict(list)
        for number, rule in enumerate(rules):
            for path in matching_paths(rule.paths, self.paths):
                rules_of[path].append(number)
        self.groups: dict[Rules, list[str]] = defaultdict(list)
        for path in self.paths:
            matched = frozenset(rules_of.get(path, ()))
            self.groups[matched if matched.isdisjoint(ignored_rules) else frozenset()].append(path)

    def groups_in(self, rules: Rules) -> list[Rules]:
        """List the groups that affect an entry with these rules."""
        return [group for group in self.groups if not group or not group.isdisjoint(rules)]

    def tests_at(self, target: str) -> Sequence[str]:
        """List the target itself if it is a file, or else the files under it."""
        return [target] if target in self._present else paths_under(self.paths, target)

    def own_files(self, target: str) -> list[str]:
        """List a target's files, and any conftest.py, __init__.py, submodule or symlink above it."""
        above = []
        folder = target
        while folder.strip("/"):
            folder = posixpath.dirname(folder)
            above += [folder, *(posixpath.join(folder, name) for name in _LOADED_FROM_ABOVE)]
        return [*self.tests_at(target), *(path for path in above if path in self._present)]

    def affecting(self, entries: Collection[EntryInputs]) -> list[str]:
        """Return the sorted paths that affect any of these entries."""
        if not entries:
            return []
        rules = frozenset[int]().union(*(entry_inputs.rules for entry_inputs in entries))
        targets = {target for entry_inputs in entries for target in entry_inputs.own}
        shared = (path for group in self.groups_in(rules) for path in self.groups[group])
        return sorted({*shared, *(path for target in targets for path in self.own_files(target))})

    def first_affecting(self, entry_inputs: EntryInputs) -> str | None:
        """Return one path that affects an entry, preferring its own files, or None if there is none."""
        own = (path for target in entry_inputs.own for path in self.own_files(target))
        shared = (self.groups[group][0] for group in self.groups_in(entry_inputs.rules))
        return next(own, None) or min(shared, default=None)


class Inputs:
    """A commit's files under a table's `inputs` rules.

    A file that no rule matches affects every entry. A file that several rules match affects the tests of all
    of them. `added` are the test files that the change adds.
    """

    def __init__(self, tree: Tree, table: StageTable, *, added: Collection[str] = ()) -> None:
        self._tree = tree
        self._rules = table.inputs
        self._root = posixpath.normpath(table.tests_root)
        self._rules_with_affects = frozenset(
            number for number, rule in enumerate(self._rules) if rule.affects
        )

        tests = entry_paths(self._root, tree)
        self._rules_by_test: dict[str, set[int]] = defaultdict(set)
        ignored_rules = set()
        for number in self._rules_with_affects:
            targets = matching_paths(self._rules[number].affects, tests)
            if not targets:
                # Its `affects` is stale or mistyped. Obeying the rule would let changes through untested.
                ignored_rules.add(number)
            for test in targets:
                self._rules_by_test[repository_path(self._root, test)].add(number)
        self._ignored_rules = frozenset(ignored_rules)
        for path in added:
            # The rules predate this test file, so assume that every rule with an `affects` includes it.
            self._rules_by_test[path] = set(self._rules_with_affects)

        self._files = self.group(tree)
        self._group_digests = {group: self._digest(paths) for group, paths in self._files.groups.items()}
        # Thousands of entries share the same targets and rules.
        self._target_rules = cache(self._find_target_rules)
        self._target_digest = cache(lambda target: self._digest(self._files.own_files(target)))
        self._shared_digest = cache(self._digest_groups)

    def group(self, paths: Iterable[str]) -> FileGroups:
        """Group other paths by the same rules, such as the paths that changed since some commit."""
        return FileGroups(paths, self._rules, self._ignored_rules)

    def of_entry(self, stage: Stage, entry: Entry) -> EntryInputs:
        """Return an entry's inputs. A command or a sanity test depends on every rule with an `affects`."""
        if stage.run is not None:
            return EntryInputs(self._rules_with_affects, ())
        targets = [path_of(target) for target in entry.targets] or ["."]
        own = tuple(posixpath.normpath(repository_path(self._root, target)) for target in targets)
        rules = frozenset[int]().union(*map(self._target_rules, own))
        return EntryInputs(rules if stage.kind == "test" else rules | self._rules_with_affects, own)

    def digest(self, entry_inputs: EntryInputs) -> str:
        """Digest the path, mode and content of every file that affects an entry."""
        own = "".join(map(self._target_digest, entry_inputs.own))
        return sha256((self._shared_digest(entry_inputs.rules) + own).encode()).hexdigest()

    def rules_matching(self, paths: Sequence[str]) -> list[InputRule]:
        return [rule for rule in self._rules if matching_paths(rule.paths, paths)]

    def _find_target_rules(self, target: str) -> Rules:
        if any(self._tree[path].startswith(SYMLINK_MODE) for path in self._files.own_files(target)):
            # A symlink may point to any file, even one that a rule says affects nothing.
            return frozenset(range(len(self._rules)))
        if not (tests := self._files.tests_at(target)):
            # The tests are generated or in a submodule, so no `affects` can match them.
            return self._rules_with_affects
        return frozenset(number for test in tests for number in self._rules_by_test.get(test, ()))

    def _digest_groups(self, rules: Rules) -> str:
        digests = sorted(self._group_digests[group] for group in self._files.groups_in(rules))
        return sha256("".join(digests).encode()).hexdigest()

    def _digest(self, paths: Iterable[str]) -> str:
        listing = "\0".join(f"{self._tree[path]}\t{path}" for path in paths)
        return sha256(listing.encode(errors="surrogateescape")).hexdigest()
