"""Decides whether a change caused a failure, by comparing it with the same run on the merge base."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pipelines.worker.protocol.compare_errors import same_error
from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.spec_and_report import Cause, TestReport


def id_on_base(test: str, moved: Mapping[str, str]) -> str:
    """Return a test's id on the merge base. `moved` maps each moved file to its path there."""
    path = path_of(test)
    return moved.get(path, path) + test[len(path) :]


def with_blame(test: TestReport, blame: Mapping[str, Cause] | None) -> TestReport:
    """Return the test with its blame. That also becomes its cause, unless it crashed or timed out."""
    found = (blame or {}).get(test.id)
    if found is None:
        return test
    return replace(test, blame=found, cause=test.cause if test.cause in ("crash", "timeout") else found)


class BaseTrial:
    """The results of rerunning a job on the merge base. `here` are the job's test ids with the change."""

    def __init__(
        self, tests: Iterable[TestReport], *, here: Collection[str], moved: Mapping[str, str]
    ) -> None:
        self._tests = {test.id: test for test in tests}
        self._containers = {container for test in self._tests for container in containers(test)[:-1]}
        self._moved = moved
        self._still_present = {id_on_base(test, moved) for test in here}
        self._failures = [test for test in self._tests.values() if test.outcome == "failed"]

    def counterpart(self, test: str) -> TestReport | None:
        """Return the test's report on the merge base, or its file's report if that failed to import."""
        names = reversed(containers(id_on_base(test, self._moved)))
        return next((self._tests[name] for name in names if name in self._tests), None)

    def blame(self, failure: TestReport, *, added: bool) -> Cause:
        """Return a failure's cause, or `unknown` without clear evidence. `added` means a new test."""
        on_base = self.counterpart(failure.id)
        if on_base is None or added:
            if any(
                same_error(test, failure) and self._may_share_fault(test, failure) for test in self._failures
            ):
                return "unknown"
            # If the merge base collected the file but not this test, the change added the test.
            collected = path_of(id_on_base(failure.id, self._moved)) in self._containers
            return "this_change" if added or collected else "unknown"
        if on_base.outcome == "skipped" and failure.message.startswith("[XPASS(strict)]"):
            return "this_change"
        if on_base.outcome == "passed":
            return "this_change" if on_base.attempts >= failure.attempts else "unknown"
        # A flaky test's report has the error of its failed attempt.
        same = on_base.outcome in ("failed", "flaky") and same_error(on_base, failure)
        if on_base.outcome == "flaky":
            return "unknown" if same else "this_change"
        return "fails_on_base" if same else "unknown"

    def _may_share_fault(self, on_base: TestReport, new: TestReport) -> bool:
        """Return whether a new test may be the failing one renamed, one of its cases, or share a fixture."""
        same_function = function_of(on_base.id) == function_of(id_on_base(new.id, self._moved))
        return on_base.id not in self._still_present or same_function or new.in_fixture
