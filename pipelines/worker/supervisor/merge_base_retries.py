"""On the merge base, runs each test that failed with the change as many times as it ran there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..protocol.compare_errors import same_error
from ..protocol.spec_and_report import Scope, TestReport
from .flake_rules import passed
from .retry_runner import RecordedProcess, RetryRunner


def retry_on_merge_base(failures: Sequence[TestReport], retry_runner: RetryRunner) -> None:
    """Mark a test that both passes and fails as flaky. `trial.scope` gets the smallest run that agrees."""
    by_id = {failure.id: failure for failure in failures}
    for process in retry_runner.processes:
        asked = {
            test: by_id[test]
            for test in process.tests
            if test in by_id and process.report(test).outcome in ("passed", "failed")
            if process.report(test).cause != "timeout"
        }
        _retry_tests(process, asked, retry_runner)


def _retry_tests(
    process: RecordedProcess, asked: Mapping[str, TestReport], retry_runner: RetryRunner
) -> None:
    def need_more_tries() -> set[str]:
        reports = map(process.report, asked)
        return {r.id for r in reports if r.outcome != "flaky" and r.attempts < asked[r.id].attempts}

    def retry_in_scope(tests: Collection[str], scope: Scope, wider: Scope) -> None:
        for test, again in retry_runner.run(process, tests, scope).items():
            # A test can behave differently without the earlier tests. If it does, widen its scope.
            if _same_outcome(process.report(test), again):
                _add_try(process, test, again)
            else:
                scopes[test] = wider

    # The command that reproduces a failure must pass once that is fixed, so test its scope here too.
    scopes = {test: failure.trial.scope for test, failure in asked.items()}
    alone = {t for t in need_more_tries() if scopes[t] == "test" and not process.is_first_in_file(t)}
    retry_in_scope(alone, "test", wider="file")
    if not process.ran_one_file():
        retry_in_scope({test for test in need_more_tries() if scopes[test] != "job"}, "file", wider="job")

    tests = need_more_tries()
    while reports := retry_runner.run(process, tests, "job"):
        for test, again in reports.items():
            _add_try(process, test, again)
        tests = need_more_tries().intersection(reports)
    process.state.set_scopes(scopes)


def _same_outcome(first: TestReport, again: TestReport) -> bool:
    return first.outcome == again.outcome and (passed(first) or same_error(first, again))


def _add_try(process: RecordedProcess, test: str, again: TestReport) -> None:
    attempt = process.state.attempts[test]
    report = first = attempt.report
    if again.outcome == "flaky" or {first.outcome, again.outcome} == {"passed", "failed"}:
        report = replace(first if first.outcome == "failed" else again, id=test, outcome="flaky", cause=None)
    elif first.outcome != again.outcome:
        report = replace(again, id=test)
    process.state.amend([replace(attempt, report=replace(report, attempts=first.attempts + 1))])
