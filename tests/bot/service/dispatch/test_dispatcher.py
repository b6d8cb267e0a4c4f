"""Limits, fairness, and jobs on which the executor or the store fails."""

import hashlib
import math

import pytest

from bot.service.dispatch import job_reports
from bot.store.models import JobRetry, Result
from pipelines.executors.base import ExecutorError
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import PRE_MERGE, edit

BAD = "H100-Triton-1"


def fail_for_one_stage(executor, monkeypatch, method, error, *, times=math.inf):
    real, calls = getattr(executor, method), []

    def call(subject):
        specs = [subject] if method == "submit" else [executor.specs[job] for job in subject]
        if any(spec.stage == BAD for spec in specs) and len(calls) < times:
            calls.append(subject)
            raise error
        return real(subject)

    monkeypatch.setattr(executor, method, call)
    return calls


def test_a_platforms_limit_is_shared_in_turns_with_high_priority_first(repo, bot, executor):
    bot.configure(platform_limits={"h100": 1})
    executor.hold("H100")
    names = {}
    for name, flags in (("a", ""), ("b", ""), ("c", "--high-priority")):
        pr = repo.open_pull_request(edit("core", name))
        names[pr.head] = name
        pr.comment(f"/bot run {flags}")
        bot.wait(seconds=1)
    while executor.running:
        (stage,) = executor.running
        executor.end(stage)
        bot.wait(seconds=1)

    order = [names[spec.commit] for spec in executor.for_verdicts if spec.platform == "h100"]
    assert "".join(order) == "acccbabab"


@pytest.mark.parametrize("method", ["submit", "poll"])
def test_a_job_that_raises_blocks_no_other_and_ends_as_an_error(pr, bot, executor, monkeypatch, method):
    bot.configure(infrastructure_retries=0)
    calls = fail_for_one_stage(executor, monkeypatch, method, RuntimeError("planted"))
    pr.comment("/bot run")
    assert (len(bot.rows(Result)), pr.status.state) == (len(PRE_MERGE) - 1, "pending")

    bot.wait(seconds=5)
    bot.wait(seconds=5)
    assert pr.status.state == "failure"
    assert "RuntimeError" in pr.replies[-1]
    assert len(calls) < 8
    assert bot.rows(JobRetry) == []


def test_results_that_cannot_be_stored_cost_only_their_job(pr, bot, executor, monkeypatch):
    real = job_reports.record_results

    def record(session, job, entries, *, now):
        if entries and (job.shard, job.purpose, job.attempt) == (BAD, "verdict", 1):
            raise ValueError("planted")
        real(session, job, entries, now=now)

    monkeypatch.setattr(job_reports, "record_results", record)
    pr.comment("/bot run")
    bot.wait(seconds=5)
    bot.wait(seconds=5)
    assert (pr.status.state, executor.started) == ("success", [*PRE_MERGE, BAD])


def test_an_outage_of_the_executor_costs_no_running_job(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    executor.down = True
    for _ in range(6):
        bot.wait(minutes=15)
    executor.down = False
    bot.wait(minutes=1)
    assert bot.rows(JobRetry) == []

    executor.release()
    bot.settle()
    assert (pr.status.state, executor.started) == ("success", PRE_MERGE)


def test_a_job_that_is_refused_for_good_is_not_pending_for_ever(pr, bot, executor, monkeypatch):
    fail_for_one_stage(executor, monkeypatch, "submit", ExecutorError("no such partition"))
    pr.comment("/bot run")
    for _ in range(3):
        assert pr.status.state == "pending"
        bot.wait(minutes=61)
    assert pr.status.state == "failure"
    assert "could not be submitted: no such partition" in pr.replies[-1]


def test_a_job_that_cannot_be_stopped_does_not_shield_the_others(pr, executor, monkeypatch):
    executor.hold("H100")
    pr.comment("/bot run")
    stuck, real = executor.job_of("H100-PyTorch-1").id, executor.cancel

    def cancel(job):
        if job == stuck:
            raise ExecutorError("refused")
        real(job)

    monkeypatch.setattr(executor, "cancel", cancel)
    pr.comment("/bot kill")
    assert executor.running == ["H100-PyTorch-1"]


def test_a_hostile_report_is_stored_without_its_secrets(github, pr, bot, executor):
    token = "ghs_" + "a1" * 18
    # Too long for PostgreSQL's indexes even when compressed.
    name = "test_core.py::test_\0" + "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(100))
    tests = (
        TestReport(id=name, outcome="flaky", message="x" * 290 + github.secret, details=f"token {token}"),
    )
    report = EntryReport(entry="test_core.py", outcome="passed", tests=tests)
    executor.outcomes["test_core.py"] = executor.base_outcomes["test_core.py"] = report
    pr.comment("/bot run")

    assert pr.status.state == "success"
    with bot.context.database.read() as session:
        (test,) = session.query(Result).filter_by(entry="test_core.py", vouches=True).one().tests
    assert (test.message, test.details) == ("x" * 290 + "***", "token ***")
