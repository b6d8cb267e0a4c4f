"""A test whose files the sandbox hides does not turn into a silent skip."""

import pytest

from pipelines.worker.protocol.spec_and_report import EntryReport, Machine, TestReport
from tests.bot.project import STAGES, TABLE, edit

WEIGHTS = "test_moe.py::test_weights"


@pytest.fixture
def machines(executor, monkeypatch):
    """Sets whether jobs have a sandbox from now on, and how the test comes out, on the merge base too."""
    plain = executor.report

    def change(*, sandboxed, outcome, test=WEIGHTS):
        report = EntryReport(
            entry="test_moe.py", outcome=outcome, tests=(TestReport(id=test, outcome=outcome),)
        )
        executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = report
        executor.environment = f"sandboxed: {sandboxed}"

        def report_with_machine(spec, entries):
            plain(spec, entries, machine=Machine(sm=spec.sm, sandboxed=sandboxed))

        monkeypatch.setattr(executor, "report", report_with_machine)

    return change


def run(repo, name):
    pr = repo.open_pull_request(edit("moe", name))
    pr.comment("/bot run")
    return pr


@pytest.mark.parametrize(
    ("before", "inside"),
    [(WEIGHTS, WEIGHTS), (f"{WEIGHTS}[small]", f"{WEIGHTS}[NOTSET]"), (WEIGHTS, "test_moe.py")],
)
def test_it_holds_every_pull_request_and_the_reply_names_mounts(repo, machines, before, inside):
    machines(sandboxed=False, outcome="passed", test=before)
    run(repo, "before")
    machines(sandboxed=True, outcome="skipped", test=inside)

    for pr in (run(repo, "first"), run(repo, "second")):
        assert pr.status.state == "pending"
        assert f"skip inside it** (1 test)\n\n```\n{inside}\n```" in pr.replies[-1]
        assert "`mounts`" in pr.replies[-1] and "no longer run here" not in pr.replies[-1]


@pytest.mark.parametrize(
    "history",
    [
        [],
        [(False, "skipped")],
        [(False, "passed"), (False, "skipped")],
        [(False, "passed"), (True, "passed")],
    ],
    ids=["new", "never passed", "skipped before", "passed inside"],
)
def test_a_skip_that_the_sandbox_did_not_cause_holds_nothing(repo, machines, history):
    for number, (sandboxed, outcome) in enumerate(history):
        machines(sandboxed=sandboxed, outcome=outcome)
        run(repo, f"earlier {number}")
    machines(sandboxed=True, outcome="skipped")
    repo.push("main", edit("core", "moved on"))

    assert run(repo, "now").status.state == "success"


def test_accepting_it_serves_later_pull_requests_until_the_mounts_change(repo, machines):
    machines(sandboxed=False, outcome="passed")
    run(repo, "before")
    machines(sandboxed=True, outcome="skipped")
    accepting = run(repo, "first")
    accepting.comment("/bot run --accept-lost-tests")
    assert (accepting.status.state, run(repo, "second").status.state) == ("success", "success")

    repo.push("main", {TABLE: STAGES.replace("sm: 90", "sm: 90, mounts: [/misspelled]")})
    assert run(repo, "third").status.state == "pending"
