"""Collects the files of all entries at once, and works out which tests each entry would collect alone."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from pathlib import Path

import pytest

from ..observing.in_process.observer import install
from ..protocol.entry_filter import wants_test, wants_uncollected
from ..protocol.entry_options import parse_options, roots_of, targets_of, with_parents
from ..protocol.matching import containers, function_of, path_of
from ..protocol.outcomes import Attempt, skipped_by_waiver
from ..protocol.pytest_messages import Collecting, EntryToRun, Event, Planned, PytestRequest
from ..protocol.schedules import follow_schedule, started_by_end_of
from ..protocol.spec_and_report import EntrySpec
from ..protocol.tests_root import entry_path, repository_path
from .keywords_and_marks import KeywordAndMarkPlugin
from .pytest_reports import attempt_of
from .search_path import SearchPathPlugin

# Import errors that another entry's module of the same name can cause.
_IMPORT_CLASHES = ("import file mismatch", "cannot import name")


class CollectionPlugin:
    """Passes whole files to pytest, since one unknown node id would make it refuse all its arguments."""

    def __init__(self, request: PytestRequest, send: Callable[[Event], None], *, worker_count: int = 0):
        self._worker_count = worker_count
        self._request = request
        self._send = send
        self._root = request.tests_root
        self._checkout = Path.cwd()
        self._options = {a.index: parse_options(a.entry) for a in request.assignments}
        # For each path that pytest is given, the `--ignore` lists of the entries that name it, each with
        # whether its entry is one file's part.
        self._ignores: dict[str, set[tuple[frozenset[str], bool]]] = defaultdict(set)
        self._part_files: set[str] = set()
        for assignment in request.assignments:
            entry, ignore = assignment.entry, self._options[assignment.index].ignore
            for path in map(path_of, targets_of(entry)):
                folder = _folder_of_part(entry, path)
                self._ignores[folder or path].add((ignore, folder is not None))
                self._part_files |= {path} if folder else set()
        self._fatal = {attempt.report.id for attempt in request.fatal}
        self._uncollected = {attempt.report.id: attempt for attempt in request.fatal}
        self._visited: set[str] = set()
        self._ids: dict[pytest.Item, str] = {}
        # The tests under each target, and each entry's tests before its `-k` and `-m` are applied.
        self._items_under: dict[str, list[pytest.Item]] = defaultdict(list)
        self._candidates: dict[int, list[pytest.Item]] = {}
        self.items: dict[str, pytest.Item] = {}
        # In a partial run: for each test, the test that would follow it in a full run.
        self.successors: dict[pytest.Item, pytest.Item] = {}
        # When xdist repeats a schedule: each test's worker, in the order in which to start the tests.
        self.workers: dict[str, int] = {}
        self.filters = KeywordAndMarkPlugin(self._options, self._candidates)
        self.search_path = SearchPathPlugin(install(request.observations))
        self.paths = [self._argument(path) for path in self._ignores]

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        # pytest versions treat overlapping arguments differently, so pass only the outermost paths.
        outermost = [
            path
            for path in self._ignores
            if not any(holder in self._ignores for holder in with_parents(path)[1:])
            and self._fatal.isdisjoint(with_parents(path))
        ]
        # Keep each folder's files together, or pytest would collect the folder twice. Apart from that, files
        # are imported in the entries' order.
        folders = dict.fromkeys(holder for path in outermost for holder in containers(path))
        places = {folder: place for place, folder in enumerate(folders)}
        outermost.sort(key=lambda path: [places[holder] for holder in containers(path)])
        session.config.args = [self._argument(path) for path in outermost]
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, bool | None, bool | None]:
        """Skip paths that every entry ignores, and paths whose import killed an earlier process."""
        path = self._relative(collection_path)
        holders = [holder for holder in with_parents(path) if holder in self._ignores]
        # A part still needs the other folders, since their conftest files can affect every test.
        is_other_file = path not in self._part_files and not collection_path.is_dir()
        # For each entry that takes the path, whether it does so only through another of its parts.
        in_other_part = [
            is_part and is_other_file
            for holder in holders
            for ignore, is_part in self._ignores[holder]
            if not _is_ignored(path, holder, ignore)
        ]
        pytest_ignores = yield
        if in_other_part and all(in_other_part) and not pytest_ignores:
            self.search_path.leave_out(collection_path, config)
        return True if path in self._fatal or (holders and all(in_other_part)) else pytest_ignores

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if isinstance(collector, pytest.Session):
            return (yield)
        node_id = self._id_of(collector)
        self._send(Collecting(path=path_of(node_id)))
        report = yield
        self._send(Collecting(path=None))
        self._visited.add(node_id)
        if not report.passed:
            self._uncollected[node_id] = attempt_of(node_id, [report])
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Show the repository's hooks only the tests that the entries name."""
        for item in items:
            self._register(item)
        for assignment in self._request.assignments:
            options = self._options[assignment.index]
            self._candidates[assignment.index] = [
                item
                for target in targets_of(assignment.entry)
                for item in self._items_under.get(target, ())
                if not self._ids[item].startswith(options.deselect)
                and not _is_ignored(self._ids[item], target, options.ignore)
            ]
        wanted = {item for candidates in self._candidates.values() for item in candidates}
        items[:] = [item for item in items if item in wanted]
        return (yield)

    def plans(self, session: pytest.Session) -> list[Planned]:
        """List the tests of each entry that has no plan yet, unless it is deferred to another process."""
        order = {item: place for place, item in enumerate(session.items)}
        fresh = [a for a in self._request.assignments if a.remaining is None]
        whole = [(a.entry, plan) for a in fresh if (plan := self._plan(a, order))]
        plans = [plan if entry.run_only is None else _narrowed(plan, entry.run_only) for entry, plan in whole]
        if self._worker_count and self._request.schedule:
            groups = {test: _xdist_group(item) or path_of(test) for test, item in self._in_order(order)}
            self.workers = follow_schedule(self._request.schedule, groups, self._worker_count)
        if self._request.stop_after is not None:
            tests = self.in_run_order({plan.index: plan.tests for plan in plans}, session)
            plans = _cut_after(plans, tests, self._request.stop_after, self.workers)
        # An xdist worker tears fixtures down wherever its own tests end, even in a full run.
        if any(plan.deselected for plan in plans) and not self._worker_count:
            unwaived = {
                plan.index: [t for t in plan.tests if not skipped_by_waiver(t, entry)]
                for entry, plan in whole
            }
            tests = self.in_run_order(unwaived, session)
            self.successors = dict(pairwise(self.items[test] for test in tests))
        return plans

    def in_run_order(self, tests: Mapping[int, Sequence[str]], session: pytest.Session) -> dict[str, int]:
        """Order the entries' tests, and give each the index of the first entry that has it.

        Entries run one after the other. The parts of one keep pytest's order, which may mix their files.
        """
        order = {self._ids.get(item): place for place, item in enumerate(session.items)}
        groups: dict[object, list[tuple[str, int]]] = defaultdict(list)
        for one in self._request.assignments:
            whole = () if self._request.alone else one.entry.within
            groups[whole or one.index] += ((test, one.index) for test in tests.get(one.index, ()))
        queue: dict[str, int] = {}
        for key, group in groups.items():
            if isinstance(key, tuple):
                group.sort(key=lambda pair: order.get(pair[0], 0))
            for test, index in group:
                queue.setdefault(test, index)
        return queue

    def _in_order(self, order: Mapping[pytest.Item, int]) -> list[tuple[str, pytest.Item]]:
        return sorted(self.items.items(), key=lambda pair: order.get(pair[1], len(order)))

    def _plan(self, assignment: EntryToRun, order: dict[pytest.Item, int]) -> Planned | None:
        index, entry, targets = assignment.index, assignment.entry, targets_of(assignment.entry)
        kept = {item for item in self.filters.kept.get(index, ()) if item in order}
        tests: list[str] = []
        uncollected: dict[str, Attempt] = {}
        error = self.filters.errors.get(index)
        for target in targets:
            problems = self._problems(assignment, target)
            # Inside another entry's folder, pytest skips a file that is not named like a test.
            passed_over = not problems and path_of(target) not in self._visited and target != "."
            # A part has only what pytest would find for the whole entry, which may be nothing.
            is_part = bool(entry.within) and (
                target not in entry.within or not path_of(target).endswith(".py")
            )
            passed_over = passed_over and not is_part
            clashes = any(text in e for p in problems for e in p.errors for text in _IMPORT_CLASHES)
            if self._request.may_defer and (passed_over or clashes):
                return None
            uncollected.update({problem.report.id: problem for problem in problems})
            # One of several files or folders may be empty, as long as pytest has looked into it.
            may_be_empty = (is_part or len(targets) > 1) and "::" not in target and not passed_over
            if not (problems or target in self._items_under or may_be_empty):
                error = error or f"{target} names no test"
            held = [item for item in self._items_under.get(target, ()) if item in kept]
            tests += [self._ids[item] for item in sorted(held, key=order.__getitem__)]
        if not tests and not uncollected and not entry.within:
            error = error or "it collects no test: all are deselected or ignored"
        chosen = tuple(test for test in dict.fromkeys(tests) if wants_test(entry, test))
        missed = tuple(attempt for node, attempt in uncollected.items() if wants_uncollected(entry, node))
        return Planned(index=index, tests=chosen, uncollected=missed, error=error)

    def _problems(self, assignment: EntryToRun, target: str) -> list[Attempt]:
        """Return the failed and skipped collections above or below `target`."""
        holders = set(with_parents(target))
        ignore = self._options[assignment.index].ignore
        return [
            attempt
            for node_id, attempt in self._uncollected.items()
            if node_id in holders
            or (target in with_parents(node_id) and not _is_ignored(node_id, target, ignore))
        ]

    def _register(self, item: pytest.Item) -> None:
        test = plain = self._id_of(item)
        # pytest allows two tests with the same id. Number the copies, so that each one runs.
        copies = 1
        while test in self.items:
            copies += 1
            test = f"{plain} ({copies})"
        self.items[test], self._ids[item] = item, test
        for holder in with_parents(plain):
            self._items_under[holder].append(item)

    def _id_of(self, node: pytest.Item | pytest.Collector) -> str:
        _, separator, names = node.nodeid.partition("::")
        return self._relative(node.path) + separator + names

    def _relative(self, path: Path) -> str:
        return entry_path(self._root, os.path.relpath(path, self._checkout))

    def _argument(self, path: str) -> str:
        # Use a relative path: pytest refuses brackets, which the workspace's path may contain.
        return f"./{os.path.normpath(repository_path(self._root, path))}"


def _folder_of_part(entry: EntrySpec, path: str) -> str | None:
    """pytest must come upon a part's file in its folder, since it collects any file that it is given."""
    folders = set(roots_of(entry)) if entry.within and path not in entry.within else set()
    return next((folder for folder in with_parents(path)[1:] if folder in folders), None)


def _narrowed(plan: Planned, wanted: Sequence[str]) -> Planned:
    """Keep the tests in or under `wanted`, in that order, and list the others as deselected."""
    places = {name: place for place, name in enumerate(wanted)}
    kept = {test: places[name] for test in plan.tests for name in containers(test) if name in places}
    left_out = tuple(test for test in plan.tests if test not in kept)
    tests = tuple(sorted(kept, key=kept.__getitem__))
    return replace(plan, tests=tests, deselected=plan.deselected + left_out)


def _cut_after(
    plans: Sequence[Planned], planned: Collection[str], last: Sequence[str], workers: Mapping[str, int]
) -> list[Planned]:
    tests = [test for test in workers or planned if test in planned]
    # Parameter ids can differ on the merge base, so a missing case selects its whole function.
    ends = {*last, *(function_of(name) for name in set(last).difference(tests))}
    kept = started_by_end_of(
        tests, workers, {test for test in tests if not ends.isdisjoint(containers(test))}
    )
    return [_narrowed(plan, kept) for plan in plans]


def _xdist_group(item: pytest.Item) -> str | None:
    mark = item.get_closest_marker("xdist_group")
    return mark and str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))


def _is_ignored(node_id: str, target: str, ignore: frozenset[str]) -> bool:
    """As in pytest, `--ignore` applies only below a target, never to the target itself."""
    below_target = takewhile(lambda holder: holder != path_of(target), with_parents(path_of(node_id)))
    return any(holder in ignore for holder in below_target)
