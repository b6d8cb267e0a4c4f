"""Counts a failed test's fair tries, and calls it flaky once it has passed as many as the spec asks for."""

import time
from dataclasses import replace

from ..protocol.matching import containers
from ..protocol.model import PASSES_TO_EXCUSE, JobSpec, KnownFlake, TestReport, Trial
from ..protocol.outcomes import Attempt
from ..protocol.signatures import signature


def passed(report: TestReport) -> bool:
    return report.outcome in ("passed", "flaky")


class Trials:
    def __init__(self, spec: JobSpec):
        self._spec = spec
        self._edited = set(spec.unexcused)
        self._known_flakes = set(spec.known_flakes)
        self._earlier = {report.id: report for report in spec.earlier_failures}
        self._continued: set[str] = set()

    def deadline(self, job_deadline: float) -> float:
        """Give the time at which retries end. A job that continues a trial has no limit but its own."""
        return (
            job_deadline
            if self._continued
            else min(job_deadline, time.monotonic() + self._spec.retry_seconds)
        )

    def first_try(self, attempt: Attempt) -> Attempt:
        """Continue the trial of a test that failed in an earlier job. Any other attempt is left as it is."""
        report = attempt.report
        # A file that could not be imported is tried through its first test.
        names = reversed(containers(report.id)) if self._earlier else ()
        name = next((name for name in names if name in self._earlier), None)
        if name is None or (name != report.id and not passed(report)):
            return attempt
        earlier = self._earlier.pop(name)
        self._continued.add(report.id)
        if report.outcome == "failed":
            ever_passed = earlier.trial.ever_passed and signature(earlier) == signature(report)
            return replace(attempt, report=replace(report, trial=Trial(ever_passed=ever_passed)))
        standing = replace(earlier, id=report.id, seconds=report.seconds, attempts=0)
        return self.fair_try(Attempt(report=standing, errors=(earlier.message,)), report)

    def fair_try(self, failure: Attempt, again: TestReport) -> Attempt:
        """Add a try in a clean checkout, after the same tests. A skip is no pass."""
        before = failure.report
        passes = before.trial.passes + 1 if passed(again) else 0
        trial = replace(before.trial, passes=passes, ever_passed=before.trial.ever_passed or passed(again))
        report = replace(before, attempts=before.attempts + 1, trial=trial)
        if passes >= (1 if self.is_known_flake(report) else PASSES_TO_EXCUSE):
            return Attempt(report=replace(report, outcome="flaky", cause=None))
        return replace(failure, report=report)

    def may_excuse(self, failure: TestReport) -> bool:
        """Say whether passing retries in this job could excuse the failure."""
        if failure.trial.passes:
            return True
        if failure.cause == "timeout" or "::" not in failure.id:
            return False
        return failure.id in self._continued or not self._is_edited(failure)

    def is_known_flake(self, failure: TestReport) -> bool:
        # The history of an edited test is that of other code.
        known = KnownFlake(test=failure.id, signature=signature(failure)) in self._known_flakes
        return known and not self._is_edited(failure)

    def _is_edited(self, report: TestReport) -> bool:
        return not self._edited.isdisjoint(containers(report.id))
