"""What stands of a worker's report, once the way in which its job ended is known."""

import pytest

from pipelines.executors.slurm.endings import amended
from pipelines.executors.slurm.folder import Exit, Stop
from pipelines.worker.protocol.model import STOPPED, EntryReport, JobReport

PASSED, FAILED = EntryReport(entry="a", outcome="passed"), EntryReport(entry="b", outcome="failed")
QUIET, SIGNALLED = Exit(signalled=False), Exit(signalled=True)
CANCELLED = Stop(reason=STOPPED, infrastructure=False, at=0)
PREEMPTED = Stop(reason="pre-empted", infrastructure=True, at=0)


def report(*entries, **fields):
    return JobReport(job="job", commit="commit", entries=entries, **fields)


@pytest.mark.parametrize(
    ("written", "ending", "stop"),
    [
        (report(PASSED, FAILED, complete=True), QUIET, CANCELLED),
        (report(PASSED, complete=True), SIGNALLED, PREEMPTED),
        (report(PASSED, complete=True), None, PREEMPTED),
        (report(error="the set-up failed"), QUIET, CANCELLED),
        (report(PASSED, FAILED, error=STOPPED), QUIET, CANCELLED),
    ],
)
def test_what_slurm_cannot_have_caused_stands(written, ending, stop):
    assert amended(written, ending, stop) == written


@pytest.mark.parametrize(
    ("written", "ending"),
    [
        (report(PASSED, FAILED, complete=True), SIGNALLED),
        (report(PASSED, error="the set-up was killed"), SIGNALLED),
        (report(PASSED, FAILED), None),
        (report(PASSED, FAILED, error=STOPPED), QUIET),
    ],
)
def test_a_failure_that_slurm_may_have_caused_is_not_the_commits(written, ending):
    assert amended(written, ending, PREEMPTED) == report(PASSED, error="pre-empted", infrastructure=True)
