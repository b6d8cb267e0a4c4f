"""Hands the planned tests to pytest's run loop, or a plugin's, and sends each result to the supervisor."""

import contextlib
import functools
import logging
import os
import platform
import sys
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field

import pytest

from ..protocol.outcomes import Attempt, failure, skipped_by_waiver
from ..protocol.pytest_messages import MAIN, Event, PytestRequest, Ran, Running, Started
from .collection import CollectionPlugin
from .failure_causes import cuda_error, is_out_of_memory
from .pytest_reports import attempt_of, error_of

_REPORTED_PACKAGES = ("pytest", "torch", "triton")
# pytest's durations are wrong when a fixture freezes time. freezegun does not patch this clock.
_clock = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)


@dataclass
class _TestRun:
    """The reports of one test, which a plugin may try several times."""

    started: float = field(default_factory=_clock)
    logged: list[pytest.TestReport] = field(default_factory=list)
    # Every report that was created. The `flaky` plugin logs only those of the last try.
    made: list[pytest.TestReport] = field(default_factory=list)
    # The first error that a plugin retried, and the index in `logged` where the last try starts.
    retried: str = ""
    last_try: int = 0
    out_of_memory: bool = False

    def log(self, report: pytest.TestReport) -> None:
        # The outcomes that pytest-rerunfailures and pytest-retry give to a failure before they retry it.
        if str(report.outcome) in ("rerun", "retried"):
            self.retried, self.last_try = self.retried or error_of(report), len(self.logged)
        else:
            self.logged.append(report)

    def attempt(self, test: str, *, counted_as_failed: bool) -> Attempt:
        # Failed subtests of earlier tries are in `logged`. Ignore them if pytest does not count a failure.
        reports = self.logged if counted_as_failed else self.logged[self.last_try :]
        hidden = (error_of(report) for report in self.made if report.failed)
        retried = self.retried or ("" if counted_as_failed else next(hidden, ""))
        return attempt_of(test, reports, seconds=round(_clock() - self.started, 3), retried=retried)


class RunLoopPlugin:
    def __init__(
        self,
        request: PytestRequest,
        collection: CollectionPlugin,
        send: Callable[[Event], None],
        *,
        worker: int = MAIN,
    ):
        self._worker = worker
        self._request = request
        self._collection = collection
        self._send = send
        # The tests to run, each with the first entry that wants it.
        self._queue: dict[str, int] = {}
        self._names: dict[pytest.Item, str] = {}
        self._current: _TestRun | None = None
        # By node id, the tests that a plugin runs without `pytest_runtest_protocol`.
        self._run_by_plugin: dict[str, _TestRun] = {}
        self._failed: dict[str, Attempt] = {}
        # How much of `session.testsfailed` has been sent to the supervisor.
        self._reported_failures = 0
        self.stop_reason = ""

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        self._send_versions()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._reported_failures += report.failed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, None, None]:
        # An xdist worker sends its tests to the controller in this hook.
        if self._worker != MAIN:
            self._choose_tests(session)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._worker == MAIN:
            self._choose_tests(session)
        try:
            return (yield)
        finally:
            self._report_run_by_plugin()
            self.stop_reason = str(session.shouldfail or session.shouldstop or "")
            # Subtract the reported failures, so that a non-zero exit status means an unreported one.
            session.testsfailed = max(0, session.testsfailed - self._reported_failures)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        test, session = self._names.get(item), item.session
        if test is None or self._current is not None:
            return (yield)
        self._send(Running(index=self._queue[test], test=test))
        self._current = run = _TestRun()
        failed_before = session.testsfailed
        detailed = self._request.detailed_log
        if len(self._failed) >= self._request.full_tracebacks and not detailed:
            item.config.option.tbstyle = "native"
        # Do not change the log level for a test that asserts on its log records.
        verbose = detailed and "caplog" not in getattr(item, "fixturenames", ())
        with _debug_logging() if verbose else contextlib.nullcontext():
            result = yield
        self._current = None
        for title, text in run.logged[-1].sections if detailed and run.logged else ():
            os.write(2, f"\n----- {title}: {test} -----\n{text}\n".encode(errors="replace"))

        attempt = run.attempt(test, counted_as_failed=session.testsfailed > failed_before)
        if cuda_failure := cuda_error():
            attempt = _as_crash(
                attempt, cuda_failure, f"The test left the CUDA context unusable: {cuda_failure}"
            )
        elif run.out_of_memory and attempt.errors:
            attempt = _as_crash(attempt, attempt.errors[0], "The test ran out of memory.")
        # After out-of-memory, the traceback, fixtures and allocator cache still hold the test's memory.
        unusable = bool(cuda_failure) or run.out_of_memory
        # If a plugin stops pytest after a failure, the remaining tests run in a new process.
        stopping = bool(attempt.errors and (session.shouldfail or session.shouldstop))
        self._report(attempt, run, last=unusable or stopping)
        if unusable:
            # Skip teardown, which could hang with a broken CUDA context or no memory.
            os._exit(1)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        run = self._current
        if run and call.excinfo and is_out_of_memory(call.excinfo.value):
            run.out_of_memory = True
        report = yield
        if run:
            run.made.append(report)
        return report

    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """In a partial run, ignore teardown errors of shared fixtures that a full run would keep alive.

        This runs just before pytest's own teardown, which then has nothing left to do.
        """
        successor = self._collection.successors.get(item, nextitem)
        if successor is nextitem:
            return
        try:
            item.session._setupstate.teardown_exact(successor)
        finally:
            with contextlib.suppress(Exception, pytest.fail.Exception):
                item.session._setupstate.teardown_exact(nextitem)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        (self._current or self._run_by_plugin.setdefault(report.nodeid, _TestRun())).log(report)

    def _choose_tests(self, session: pytest.Session) -> None:
        self._send_versions()
        queue, items, workers = self._plan(session), self._collection.items, self._collection.workers
        for test in [test for test in queue if test not in items]:
            self._send(Running(index=queue.pop(test), test=test))
            self._send(Ran(attempt=failure(test, "a new pytest process no longer collects this test")))
        own = [test for test in workers if workers[test] == self._worker] if workers else queue
        self._queue = {test: queue[test] for test in own if test in queue}
        self._names = {items[test]: test for test in self._queue}
        session.items = list(self._names)
        session.testscollected = len(session.items)

    def _report_run_by_plugin(self) -> None:
        for item, test in self._names.items():
            if run := self._run_by_plugin.pop(item.nodeid, None):
                run.started = _clock() - sum(report.duration for report in run.logged)
                self._send(Running(index=self._queue[test], test=test))
                self._report(run.attempt(test, counted_as_failed=True), run)

    def _report(self, attempt: Attempt, run: _TestRun, *, last: bool = False) -> None:
        test = attempt.report.id
        if attempt.errors:
            self._reported_failures += sum(report.failed for report in run.logged[run.last_try :])
            self._failed.setdefault(test, attempt)
        # If a plugin's loop runs a test twice, a pass must not hide an earlier failure.
        self._send(Ran(attempt=self._failed.get(test, attempt), last=last))

    def _send_versions(self) -> None:
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _REPORTED_PACKAGES}
        packages = {name: str(version) for name, version in versions.items() if version}
        self._send(Started(python=platform.python_version(), packages=packages))

    def _plan(self, session: pytest.Session) -> dict[str, int]:
        """Send each entry's plan, and return the tests to run with the index of their entry."""
        plans = {plan.index: plan for plan in self._collection.plans(session)}
        for plan in plans.values():
            self._send(plan)
        done = set(self._request.done)
        wanted = {
            one.index: [
                test
                for test in (plans[one.index].tests if one.index in plans else one.remaining or ())
                if test not in done and not skipped_by_waiver(test, one.entry)
            ]
            for one in self._request.assignments
        }
        return self._collection.in_run_order(wanted, session)


@contextlib.contextmanager
def _debug_logging() -> Iterator[None]:
    root = logging.getLogger()
    level = root.level
    root.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        root.setLevel(level)


def _as_crash(attempt: Attempt, error: str, note: str) -> Attempt:
    report = attempt.report
    details, errors = f"{report.details}\n\n{note}", attempt.errors or (error,)
    return failure(report.id, *errors, details=details, cause="crash", seconds=report.seconds)
