"""Runs the planned tests, entry by entry, in place of pytest's own loop."""

import contextlib
import functools
import logging
import os
import platform
import sys
import time
from collections.abc import Callable, Generator, Iterator

import pytest

from ..messages import Event, Ran, Request, Running, Started
from ..verdicts import Attempt, failure, waived_unrun
from .attempts import attempt_of
from .collection import Collection
from .damage import cuda_error, is_out_of_memory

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
}
_REPORTED_PACKAGES = ("pytest", "torch", "triton")
# A fixture that freezes time makes pytest's own durations decades long. freezegun finds and replaces the
# usual clocks in every module, but not this one.
_clock = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)


class Loop:
    """A pytest plugin."""

    def __init__(self, request: Request, collection: Collection, send: Callable[[Event], None]):
        self._request = request
        self._collection = collection
        self._send = send
        self._reports: list[pytest.TestReport] = []
        self._out_of_memory = False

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

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and is_out_of_memory(call.excinfo.value):
            self._out_of_memory = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._announce()
        queue = self._plan(session)
        items = self._collection.items
        for test in [test for test in queue if test not in items]:
            self._send(Running(index=queue.pop(test), test=test))
            self._send(Ran(attempt=failure(test, "a new pytest process no longer collects this test")))
        session.items = [items[test] for test in queue]
        session.testscollected = len(queue)
        for (test, index), following in zip(queue.items(), [*session.items[1:], None], strict=False):
            self._send(Running(index=index, test=test))
            attempt = self._run(test, items[test], following)
            if poison := cuda_error():
                attempt = _as_crash(attempt, poison, f"The test left the CUDA context unusable: {poison}")
            elif self._out_of_memory and attempt.errors:
                attempt = _as_crash(attempt, attempt.errors[0], "The test ran out of memory.")
            # What a test had allocated lives on in its traceback, its fixtures and the allocator's cache.
            last = bool(poison) or self._out_of_memory
            self._send(Ran(attempt=attempt, last=last))
            if last:
                # Tearing fixtures down on a dead context, or with no memory, could hang.
                os._exit(1)
        # Every failure so far has been sent, so an exit status other than 0 now means something else.
        session.testsfailed = 0
        return True

    def _announce(self) -> None:
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _REPORTED_PACKAGES}
        packages = {name: str(version) for name, version in versions.items() if version}
        self._send(Started(python=platform.python_version(), packages=packages))

    def _plan(self, session: pytest.Session) -> dict[str, int]:
        """Send the plans, and give the tests to run, each with the first entry that wants it."""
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

    def _run(self, test: str, item: pytest.Item, following: pytest.Item | None) -> Attempt:
        self._reports = []
        detailed = self._request.detailed_log
        # A test that asserts on its log records must see the usual ones.
        verbose = detailed and "caplog" not in getattr(item, "fixturenames", ())
        start = _clock()
        with _debug_logging() if verbose else contextlib.nullcontext():
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        seconds = round(_clock() - start, 3)
        if detailed and self._reports:
            for title, text in self._reports[-1].sections:
                os.write(1, f"\n----- {title}: {test} -----\n{text}\n".encode(errors="replace"))
        return attempt_of(test, self._reports, seconds=seconds)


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
