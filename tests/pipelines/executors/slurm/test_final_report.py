"""What stands of a worker's report, once the way in which its job ended is known."""

import pytest

from pipelines.executors.slurm.final_report import with_end_reason
from pipelines.executors.slurm.job_folder import ExitRecord, StopRecord
from pipelines.worker.protocol.spec_and_report import STOPPED, EntryReport, JobReport

PASSED, FAILED = EntryReport(entry="a", outcome="passed"), EntryReport(entry="b", outcome="failed")
QUIET, SIGNALLED = ExitRecord(signalled=False), ExitRecord(signalled=True)
CANCELLED = StopRecord(reason=STOPPED, infrastructure=False, at=0)
PREEMPTED = StopRecord(reason="pre-empted", infrastructure=True, at=0)


def report(*entries, **fields):
    return JobReport(job="job", commit="commit", entries=entries, **fields)


@pytest.mark.parametrize(
    ("written", "exit_record", "stop"),
    [
        (report(PASSED, FAILED, complete=True), QUIET, CANCELLED),
        (report(PASSED, complete=True), SIGNALLED, PREEMPTED),
        (report(PASSED, complete=True), None, PREEMPTED),
        (report(error="the set-up failed"), QUIET, CANCELLED),
        (report(PASSED, FAILED, error=STOPPED), QUIET, CANCELLED),
    ],
)
def test_what_slurm_cannot_have_caused_stands(written, exit_record, stop):
    assert with_end_reason(written, exit_record, stop) == written


@pytest.mark.parametrize(
    ("written", "exit_record"),
    [
        (report(PASSED, FAILED, complete=True), SIGNALLED),
        (report(PASSED, error="the set-up was killed"), SIGNALLED),
        (report(PASSED, FAILED), None),
        (report(PASSED, FAILED, error=STOPPED), QUIET),
    ],
)
def test_a_failure_that_slurm_may_have_caused_is_not_the_commits(written, exit_record):
    assert with_end_reason(written, exit_record, PREEMPTED) == report(
        PASSED, error="pre-empted", infrastructure=True
    )
