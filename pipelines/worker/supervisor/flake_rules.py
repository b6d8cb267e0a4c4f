"""Decides when a failed test has passed enough full retries to count as flaky. See `PASSES_TO_EXCUSE`."""

import time
from dataclasses import replace

from ..protocol.compare_errors import signature
from ..protocol.matching import containers
from ..protocol.outcomes import Attempt
from ..protocol.spec_and_report import PASSES_TO_EXCUSE, JobSpec, KnownFlake, TestReport, Trial


def passed(report: TestReport) -> bool:
    return report.outcome in ("passed", "flaky")


class FlakeRules:
    def __init__(self, spec: JobSpec):
        self._spec = spec
        self._edited = set(spec.unexcused)
        self._known_flakes = set(spec.known_flakes)
        self._earlier = {report.id: report for report in spec.earlier_failures}
        self._continued: set[str] = set()

    def deadline(self, job_deadline: float) -> float:
        """Return when retries must end. `retry_seconds` does not limit those of an earlier job's failure."""
        if self._continued:
            return job_deadline
        return min(job_deadline, time.monotonic() + self._spec.retry_seconds)

    def resume_earlier_failure(self, attempt: Attempt) -> Attempt:
        """If the test failed in an earlier job, count this run as a retry of that failure."""
        report = attempt.report
        # If a whole file failed to import earlier, its first test takes over that failure.
        name = next((name for name in reversed(containers(report.id)) if name in self._earlier), None)
        if name is None or (name != report.id and not passed(report)):
            return attempt
        earlier = self._earlier.pop(name)
        self._continued.add(report.id)
        if report.outcome == "failed":
            ever_passed = earlier.trial.ever_passed and signature(earlier) == signature(report)
            return replace(attempt, report=replace(report, trial=Trial(ever_passed=ever_passed)))
        still_failing = replace(earlier, id=report.id, seconds=report.seconds, attempts=0)
        return self.add_retry(Attempt(report=still_failing, errors=(earlier.message,)), report)

    def add_retry(self, failure: Attempt, again: TestReport) -> Attempt:
        """Add the result of a full retry to a failure. A skip does not count as a pass."""
        before = failure.report
        passes = before.trial.passes + 1 if passed(again) else 0
        trial = replace(before.trial, passes=passes, ever_passed=before.trial.ever_passed or passed(again))
        report = replace(before, attempts=before.attempts + 1, trial=trial)
        if passes >= (1 if self.is_known_flake(report) else PASSES_TO_EXCUSE):
            return Attempt(report=replace(report, outcome="flaky", cause=None))
        return replace(failure, report=report)

    def may_excuse(self, failure: TestReport) -> bool:
        """Return whether passing retries in this job could make the failure count as flaky."""
        if failure.trial.passes:
            return True
        if failure.cause == "timeout" or "::" not in failure.id:
            return False
        return failure.id in self._continued or not self._is_edited(failure)

    def is_known_flake(self, failure: TestReport) -> bool:
        # An edited test's history of flakes is about its old code, so it is ignored.
        known = KnownFlake(test=failure.id, signature=signature(failure)) in self._known_flakes
        return known and not self._is_edited(failure)

    def _is_edited(self, report: TestReport) -> bool:
        return not self._edited.isdisjoint(containers(report.id))
