"""Names a failure's cause from what the same test did on the merge base."""

from collections.abc import Iterable

from pipelines.triage.signatures import same_error
from pipelines.worker.matching import containers
from pipelines.worker.protocol import Cause, TestReport


class BaseRun:
    """What is known of one entry on the merge base. `tests` come oldest first, and the newest counts."""

    def __init__(self, tests: Iterable[TestReport]) -> None:
        self._tests = {test.id: test for test in tests}
        self._holders = {holder for test in self._tests for holder in containers(test)[:-1]}

    def cause(self, failure: TestReport) -> Cause | None:
        """Give the cause, or None if the base has said nothing about this test."""
        # A file that could not be imported is reported under its own id, and speaks for all its tests.
        there = next((self._tests[id] for id in reversed(containers(failure.id)) if id in self._tests), None)
        if there is None:
            return "this_change" if failure.id in self._holders else None
        if there.outcome == "passed":
            return "this_change"
        # A flaky test keeps the error of its first try.
        same = there.outcome in ("failed", "flaky") and same_error(there, failure)
        if there.outcome == "flaky":
            return "unknown" if same else "this_change"
        return "fails_on_base" if same else "unknown"
