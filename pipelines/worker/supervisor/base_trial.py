"""On the merge base, gives the tests that failed with the change as many tries as they had there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..protocol.model import Scope, TestReport
from ..protocol.signatures import same_error
from .replays import Process, Replays
from .trials import passed


def try_as_often(failures: Sequence[TestReport], replays: Replays, deadline: float) -> None:
    """A test that both passes and fails ends as flaky. `trial.scope` tells what it needs in order to pass."""
    by_id = {failure.id: failure for failure in failures}
    for process in replays.processes:
        asked = {
            test: by_id[test]
            for test in process.tests
            if test in by_id and process.report(test).outcome in ("passed", "failed")
            if process.report(test).cause != "timeout"
        }
        _try(process, asked, replays, deadline)


def _try(process: Process, asked: Mapping[str, TestReport], replays: Replays, deadline: float) -> None:
    def owed() -> set[str]:
        reports = map(process.report, asked)
        return {r.id for r in reports if r.outcome != "flaky" and r.attempts < asked[r.id].attempts}

    def shortened(tests: Collection[str], scope: Scope, wider: Scope) -> None:
        for test, again in replays.run(process, tests, scope, deadline).items():
            # Without its predecessors a test may behave differently, so only the same outcome counts.
            if _agree(process.report(test), again):
                _add_try(process, test, again)
            else:
                scopes[test] = wider

    # A command that reproduces a failure must also pass once it is fixed, so a scope may have to widen.
    scopes = {test: failure.trial.scope for test, failure in asked.items()}
    shortened({t for t in owed() if scopes[t] == "test" and not process.leads_its_file(t)}, "test", "file")
    if not process.ran_one_file():
        shortened({test for test in owed() if scopes[test] != "job"}, "file", "job")

    tests = owed()
    while reports := replays.run(process, tests, "job", deadline):
        for test, again in reports.items():
            _add_try(process, test, again)
        tests = owed().intersection(reports)
    process.ledger.set_scopes(scopes)


def _agree(first: TestReport, again: TestReport) -> bool:
    return first.outcome == again.outcome and (passed(first) or same_error(first, again))


def _add_try(process: Process, test: str, again: TestReport) -> None:
    attempt = process.ledger.attempts[test]
    report = first = attempt.report
    if again.outcome == "flaky" or {first.outcome, again.outcome} == {"passed", "failed"}:
        report = replace(first if first.outcome == "failed" else again, id=test, outcome="flaky", cause=None)
    elif first.outcome != again.outcome:
        report = replace(again, id=test)
    process.ledger.amend([replace(attempt, report=replace(report, attempts=first.attempts + 1))])
