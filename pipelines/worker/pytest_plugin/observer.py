"""Gives the planned tests to pytest's run loop, or to a plugin's, and reports what each of them did."""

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

from ..protocol.outcomes import Attempt, failure, waived_unrun
from ..protocol.pytest_messages import Event, Ran, Request, Running, Started
from .attempts import attempt_of, error_of
from .collection import Collection
from .process_health import cuda_error, is_out_of_memory

# Options of `addopts` that would leave tests unrun, wait for a person, or hide which test killed a process.
_NEUTRAL_OPTIONS: dict[str, object] = {
    "maxfail": 0,
    "collectonly": False,
    "setuponly": False,
    "setupplan": False,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "usepdb": False,
    "trace": False,
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "continue_on_collection_errors": True,
}
_REPORTED_PACKAGES = ("pytest", "torch", "triton")
# A fixture that freezes time makes pytest's own durations decades long. freezegun finds and replaces the
# usual clocks in every module, but not this one.
_clock = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)


@dataclass
class _TestRun:
    """The reports of one test, which a plugin may try several times."""

    started: float = field(default_factory=_clock)
    logged: list[pytest.TestReport] = field(default_factory=list)
    # The flaky plugin makes a report of each failed try, and logs only the last try's.
    made: list[pytest.TestReport] = field(default_factory=list)
    # The first error that a plugin announced a retry for, and how many reports came before the last retry.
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
        # A failed subtest is logged at once. The plugin that retries its test takes it off pytest's count.
        reports = self.logged if counted_as_failed else self.logged[self.last_try :]
        hidden = (error_of(report) for report in self.made if report.failed)
        retried = self.retried or ("" if counted_as_failed else next(hidden, ""))
        return attempt_of(test, reports, seconds=round(_clock() - self.started, 3), retried=retried)


class Observer:
    """A pytest plugin."""

    def __init__(self, request: Request, collection: Collection, send: Callable[[Event], None]):
        self._request = request
        self._collection = collection
        self._send = send
        # The tests to run, each with the first entry that wants it.
        self._queue: dict[str, int] = {}
        self._names: dict[pytest.Item, str] = {}
        self._current: _TestRun | None = None
        # By node id, the tests that a plugin runs without `pytest_runtest_protocol`.
        self._unwatched: dict[str, _TestRun] = {}
        self._failed: dict[str, Attempt] = {}
        # The part of `session.testsfailed` that the failures sent to the worker account for.
        self._explained = 0
        self.stop_reason = ""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        for name, value in _NEUTRAL_OPTIONS.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_header(self, config: pytest.Config) -> Generator[None, object, object]:
        """Our `-v` is for naming each test. For a verbose header, a plugin may import all of its library."""
        config.option.verbose -= 1
        try:
            return (yield)
        finally:
            config.option.verbose += 1

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        self._announce()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._explained += report.failed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._announce()
        self._queue = queue = self._plan(session)
        items = self._collection.items
        for test in [test for test in queue if test not in items]:
            self._send(Running(index=queue.pop(test), test=test))
            self._send(Ran(attempt=failure(test, "a new pytest process no longer collects this test")))
        self._names = {items[test]: test for test in queue}
        session.items = list(self._names)
        session.testscollected = len(queue)
        try:
            return (yield)
        finally:
            self._report_unwatched()
            self.stop_reason = str(session.shouldfail or session.shouldstop or "")
            # An exit status other than 0 now means that something beside the reported tests has failed.
            session.testsfailed = max(0, session.testsfailed - self._explained)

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
        # A test that asserts on its log records must see the usual ones.
        verbose = detailed and "caplog" not in getattr(item, "fixturenames", ())
        with _debug_logging() if verbose else contextlib.nullcontext():
            result = yield
        self._current = None
        for title, text in run.logged[-1].sections if detailed and run.logged else ():
            os.write(1, f"\n----- {title}: {test} -----\n{text}\n".encode(errors="replace"))

        attempt = run.attempt(test, counted_as_failed=session.testsfailed > failed_before)
        if poison := cuda_error():
            attempt = _as_crash(attempt, poison, f"The test left the CUDA context unusable: {poison}")
        elif run.out_of_memory and attempt.errors:
            attempt = _as_crash(attempt, attempt.errors[0], "The test ran out of memory.")
        # What a test had allocated lives on in its traceback, its fixtures and the allocator's cache.
        unusable = bool(poison) or run.out_of_memory
        # A stop after a failure is treated like `-x`: the other tests go on in a new process.
        stopping = bool(attempt.errors and (session.shouldfail or session.shouldstop))
        self._report(attempt, run, last=unusable or stopping)
        if unusable:
            # Tearing fixtures down on a dead context, or with no memory, could hang.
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
        """Keep a test from failing for a shared fixture that ends early because later tests are left out.

        This runs just before pytest's own teardown, and leaves that nothing to do.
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
        (self._current or self._unwatched.setdefault(report.nodeid, _TestRun())).log(report)

    def _report_unwatched(self) -> None:
        for item, test in self._names.items() if self._unwatched else ():
            if run := self._unwatched.pop(item.nodeid, None):
                run.started = _clock() - sum(report.duration for report in run.logged)
                self._send(Running(index=self._queue[test], test=test))
                self._report(run.attempt(test, counted_as_failed=True), run)

    def _report(self, attempt: Attempt, run: _TestRun, *, last: bool = False) -> None:
        test = attempt.report.id
        if attempt.errors:
            self._explained += sum(report.failed for report in run.logged[run.last_try :])
            self._failed.setdefault(test, attempt)
        # If a plugin's loop runs a test twice, a pass must not hide an earlier failure.
        self._send(Ran(attempt=self._failed.get(test, attempt), last=last))

    def _announce(self) -> None:
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _REPORTED_PACKAGES}
        packages = {name: str(version) for name, version in versions.items() if version}
        self._send(Started(python=platform.python_version(), packages=packages))

    def _plan(self, session: pytest.Session) -> dict[str, int]:
        """Send the plans, and give the queue."""
        plans = {plan.index: plan for plan in self._collection.plans(session)}
        for plan in plans.values():
            self._send(plan)
        done = set(self._request.done)
        queue: dict[str, int] = {}
        for assignment in self._request.assignments:
            index = assignment.index
            for test in plans[index].tests if index in plans else assignment.remaining or ():
                if test not in done and not waived_unrun(test, assignment.entry):
                    queue.setdefault(test, index)
        return queue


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
