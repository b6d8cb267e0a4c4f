"""Finds out whether anything that a result's records name has changed."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from typing import NamedTuple, TypeVar

from pipelines.catalog.load import is_catalog_file
from pipelines.catalog.model import InputRule
from pipelines.planning.differences import Difference
from pipelines.planning.input_rules import InputRules
from pipelines.planning.model import RecordIds, RunReason
from pipelines.planning.trees import is_inside
from pipelines.worker.observing.in_process.paths import is_test_file, state_of
from pipelines.worker.protocol.input_records import InputRecord
from pipelines.worker.protocol.variables import steers_native_code

# By platform, the digest of each variable.
Variables = Mapping[str, Mapping[str, str]]

_T = TypeVar("_T")
_NO_RECORD = InputRecord(incomplete="it has none")


@dataclass(frozen=True, kw_only=True)
class Comparisons:
    """What a pipeline stores, to check its results' records later. The reconciler cannot read git."""

    # The digest of the tested commit's files.
    files: str
    rules: InputRules
    # By commit, how the tested one differs: from its merge base, and from those of the jobs that it adopted.
    since: dict[str, Difference] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict)
    # Under `require_current`, how the newest merge into the base differs from the tested commit.
    base_move: Difference | None = None


class _FileChanges(NamedTuple):
    """What has changed in a chain: an input that no rule can spare, and the modules that one may."""

    reason: RunReason | None = None
    imported: tuple[str, ...] = ()
    called: tuple[str, ...] = ()


class _MachineChanges(NamedTuple):
    reason: RunReason | None = None
    # The variables whose values differ from those of the chain's job.
    variables: tuple[str, ...] = ()


class InputChecker:
    """Checks each record only once, however many results share it.

    `fetch` returns records with all their parents. `variables` may lack a platform, or be filled in later.
    """

    def __init__(
        self,
        rules: InputRules,
        fetch: Callable[[Collection[str]], Mapping[str, InputRecord]],
        variables: Variables,
    ):
        self.rules = rules
        self.variables = dict(variables)
        self._fetch = fetch
        self._records: dict[str, InputRecord] = {}
        self._file_changes: dict[Difference, dict[str, _FileChanges]] = {}
        self._machine_changes: dict[str, _MachineChanges] = {}
        self._called: dict[str, frozenset[str]] = {}
        self._state = cache(state_of)

    def load(self, results: Iterable[RecordIds]) -> None:
        """Fetch many results' records at once. The other methods fetch what they lack."""
        if missing := {key for keys in results for key in keys if key not in self._records}:
            self._records |= dict.fromkeys(missing, _NO_RECORD) | dict(self._fetch(missing))

    def file_change(self, keys: RecordIds, difference: Difference) -> RunReason | None:
        """Return a change in the repository that can affect a result, or None."""
        reason = self._file_change(keys, difference)
        return reason and reason._replace(how=difference.what_happened(reason.detail))

    def _file_change(self, keys: RecordIds, difference: Difference) -> RunReason | None:
        if not (difference.files or difference.is_other_commit):
            return None
        if difference.files and not keys:
            return RunReason("incomplete", difference.files[0], _NO_RECORD.incomplete)
        if difference.sweeping:
            return RunReason("file", difference.sweeping[0])
        known = self._file_changes.setdefault(difference, {})
        found = [
            self._fold(
                key,
                known,
                _FileChanges(),
                lambda so_far, record: _add_file_changes(so_far, record, difference),
            )
            for key in keys
        ]
        if reason := next((changes.reason for changes in found if changes.reason), None):
            return reason
        tests = self._test_files(keys)
        for module in (module for changes in found for module in changes.imported):
            if not self.rules.sparing(module, tests):
                return RunReason("file", module)
        for module in (module for changes in found for module in changes.called):
            rule = self.rules.sparing(module, tests)
            return RunReason("rule", module, str(rule.source)) if rule else RunReason("file", module)
        return None

    def machine_change(self, keys: RecordIds) -> RunReason | None:
        """Return a changed variable, or a changed file outside the repository, that a result depends on."""
        found = (
            self._fold(key, self._machine_changes, _MachineChanges(), self._add_machine_changes)
            for key in keys
        )
        return next((changes.reason for changes in found if changes.reason), None)

    def may_be_affected(self, keys: RecordIds, test_files: Collection[str], difference: Difference) -> bool:
        """Guess whether a run that has yet to end will depend on a change, from an earlier one's records.

        Without those, assume that its test files import every file.
        """
        if keys:
            return self.file_change(keys, difference) is not None
        return any(
            not (is_catalog_file(path) or self.rules.sparing(path, test_files)) for path in difference.files
        )

    def environment(self, keys: RecordIds) -> Mapping[str, str] | None:
        """Return the variables of a result's job."""
        roots = (record for record in self._chain(keys[0]) if record.platform) if keys else iter(())
        return next((root.environment for root in roots), None)

    def wrong_rules(self, keys: RecordIds) -> Iterator[tuple[InputRule, str, Sequence[str]]]:
        """Yield each rule that spares a result's test files from a module whose code they ran."""
        called = (self._fold(key, self._called, frozenset[str](), _add_called) for key in keys)
        modules = sorted(frozenset[str]().union(*called))
        tests = self._test_files(keys)
        return (
            (rule, module, tests)
            for module in modules
            if tests and (rule := self.rules.sparing(module, tests))
        )

    def new_files(self, keys: RecordIds, *, since: RecordIds) -> list[str]:
        """List the files that count for one result and did not count for an earlier one."""
        old = [record for key in since for record in self._chain(key)]
        if not old or any(record.incomplete for record in old):
            return []
        new = [record for key in keys for record in self._chain(key)]
        return sorted(
            self._counting(new, self._test_files(keys)) - self._counting(old, self._test_files(since))
        )

    def _counting(self, records: Sequence[InputRecord], tests: Collection[str]) -> set[str]:
        imported = (
            path for record in records for path in record.imported if not self.rules.sparing(path, tests)
        )
        return {*imported, *(path for record in records for path in (*record.read, *record.called))}

    def _test_files(self, keys: RecordIds) -> list[str]:
        return list(dict.fromkeys(file for key in keys for file in self._records[key].test_files))

    def _chain(self, key: str) -> Iterator[InputRecord]:
        self.load([[key]])
        while key:
            yield (record := self._records.get(key, _NO_RECORD))
            key = record.parent

    def _fold(self, key: str, known: dict[str, _T], start: _T, add: Callable[[_T, InputRecord], _T]) -> _T:
        """Apply `add` along a chain, from its first record. A chain can be too long for recursion."""
        if key not in self._records:
            self.load([[key]])
        unknown = []
        while key and key not in known:
            unknown.append((key, record := self._records.get(key, _NO_RECORD)))
            key = record.parent
        value = known.get(key, start)
        for key, record in reversed(unknown):
            value = known[key] = add(value, record)
        return value

    def _add_machine_changes(self, so_far: _MachineChanges, record: InputRecord) -> _MachineChanges:
        if so_far.reason:
            return so_far
        if record is _NO_RECORD:
            return _MachineChanges(RunReason("ineligible"))
        changed = so_far.variables
        if record.platform in self.variables:
            changed = tuple(
                sorted(
                    {name for name, _ in record.environment.items() ^ self.variables[record.platform].items()}
                )
            )
        reads_all = record.program or record.incomplete
        prefixes = tuple(name[:-1] for name in record.variables if name.endswith("*")) if changed else ()
        for name in changed:
            is_read = name in record.variables or name.startswith(prefixes)
            if is_read or reads_all or steers_native_code(name):
                return _MachineChanges(RunReason("variable", name))
        for path, state in record.outside.items():
            if self._state(path) != state:
                return _MachineChanges(RunReason("file", path))
        return _MachineChanges(None, changed)


def _add_file_changes(so_far: _FileChanges, record: InputRecord, difference: Difference) -> _FileChanges:
    if so_far.reason:
        return so_far
    if path := next(_changed_paths(record, difference), None):
        return _FileChanges(RunReason("file", path))
    if record.incomplete and difference.files:
        return _FileChanges(RunReason("incomplete", difference.files[0], record.incomplete))
    if record.used_git and difference.is_other_commit:
        return _FileChanges(RunReason("commit"))
    if record.program and difference.noticeable:
        return _FileChanges(RunReason("program", difference.noticeable[0], record.program))
    imported, called = (
        tuple(filter(difference.file_set.__contains__, paths)) for paths in (record.imported, record.called)
    )
    return (
        _FileChanges(None, so_far.imported + imported, so_far.called + called)
        if imported or called
        else so_far
    )


def _changed_paths(record: InputRecord, difference: Difference) -> Iterator[str]:
    yield from filter(difference.file_set.__contains__, record.read)
    if not difference.moved:
        return
    yield from filter(None, map(difference.by_probe.get, record.probed))
    yield from filter(None, map(difference.by_module.get, record.sought))
    if difference.by_module_name:
        yield from filter(None, map(difference.by_module_name.get, map(posixpath.basename, record.sought)))
    yield from filter(None, map(difference.by_folder.get, record.listed))
    for path in difference.moved if record.searched else ():
        is_named = any(fnmatch(posixpath.basename(path), pattern) for pattern in record.patterns)
        is_wanted = is_named and any(is_inside(path, folder) for folder in record.searched)
        if is_wanted and not (record.is_rest and is_test_file(path)):
            yield path


def _add_called(so_far: frozenset[str], record: InputRecord) -> frozenset[str]:
    return so_far.union(record.called) if record.called else so_far
