"""Says whose fault a failure is, from the same trial on the merge base."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.model import Cause, TestReport
from pipelines.worker.protocol.signatures import same_error


def id_on_base(test: str, moved: Mapping[str, str]) -> str:
    """Spell a test's id as the merge base does. `moved` gives each moved file's path there."""
    path = path_of(test)
    return moved.get(path, path) + test[len(path) :]


def with_blame(test: TestReport, blame: Mapping[str, Cause] | None) -> TestReport:
    """Give a failure its cause. A crash or a timeout keeps that as its cause, whoever is to blame."""
    found = (blame or {}).get(test.id)
    if found is None:
        return test
    return replace(test, blame=found, cause=test.cause if test.cause in ("crash", "timeout") else found)


class BaseTrial:
    """What a job's tests did on the merge base. `here` names the tests that the job had with the change."""

    def __init__(
        self, tests: Iterable[TestReport], *, here: Collection[str], moved: Mapping[str, str]
    ) -> None:
        self._tests = {test.id: test for test in tests}
        self._holders = {holder for test in self._tests for holder in containers(test)[:-1]}
        self._moved = moved
        self._kept = {id_on_base(test, moved) for test in here}
        self._failures = [test for test in self._tests.values() if test.outcome == "failed"]

    def counterpart(self, test: str) -> TestReport | None:
        """Give the test's report there, or that of its file if that could not be imported."""
        names = reversed(containers(id_on_base(test, self._moved)))
        return next((self._tests[name] for name in names if name in self._tests), None)

    def blame(self, failure: TestReport, *, added: bool) -> Cause:
        there = self.counterpart(failure.id)
        if there is None or added:
            if any(
                same_error(test, failure) and self._may_share_fault(test, failure) for test in self._failures
            ):
                return "unknown"
            # If the merge base collected the file, the file imports there, and has no such test.
            collected = path_of(id_on_base(failure.id, self._moved)) in self._holders
            return "this_change" if added or collected else "unknown"
        if there.outcome == "skipped" and failure.message.startswith("[XPASS(strict)]"):
            return "this_change"
        if there.outcome == "passed":
            return "this_change" if there.attempts >= failure.attempts else "unknown"
        # A flaky test keeps the error of its failed try.
        same = there.outcome in ("failed", "flaky") and same_error(there, failure)
        if there.outcome == "flaky":
            return "unknown" if same else "this_change"
        return "fails_on_base" if same else "unknown"

    def _may_share_fault(self, there: TestReport, new: TestReport) -> bool:
        """Say whether a new test may be that one renamed, another of its cases, or share its fixture."""
        same_function = function_of(there.id) == function_of(id_on_base(new.id, self._moved))
        return there.id not in self._kept or same_function or new.in_fixture
