"""With an App, each pipeline gets one check run: its report, annotations, and a button to rerun it."""

import math

import pytest

from bot.store.models import Message, Pipeline
from pipelines.worker.protocol.outcomes import entry_report
from pipelines.worker.protocol.spec_and_report import TestReport
from tests.bot.project import H100_LIST, edit
from tests.bot.service_harness import without_webhooks

CORE = "tests/test_core.py"


@pytest.fixture(autouse=True)
def app(github, bot):
    github.app_permissions["checks"] = "write"
    bot.configure(github_app_id=github.app_id, public_url="https://ci.example.org")
    bot.restart()


def fail_at(executor, lines, *, message="AssertionError: it broke"):
    tests = [
        TestReport(id=f"test_core.py::test_{n}", outcome="failed", message=message, path=CORE, line=line)
        for n, line in enumerate(lines)
    ]
    executor.outcomes["test_core.py"] = lambda spec, entry: entry_report(entry, tests)


def shown(pr):
    return [(check.name, check.conclusion) for check in pr.checks]


def annotated(check):
    return [(one["path"], one["start_line"]) for one in check.annotations]


def check_writes(github):
    return [r for r in github.requests if r.operation in ("checks/create", "checks/update")]


def test_a_run_gets_one_check_for_two_writes(github, pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    assert shown(pr) == [("stagebot/report", None)]

    executor.release()
    bot.settle()

    (check,) = pr.checks
    assert (check.conclusion, check.actions, pr.status.state) == ("success", [], "success")
    assert (check.title, check.url) == (pr.status.description, pr.status.url)
    assert "H100-PyTorch" in check.summary
    assert len(check_writes(github)) == 2


def test_failures_are_annotated_once_for_each_line_and_hide_secrets(github, pr, executor):
    fail_at(executor, [5, 5, 3, 0], message=f"KeyError: {github.secret}")

    pr.comment("/bot run")

    (check,) = pr.checks
    assert (check.conclusion, annotated(check)) == ("failure", [(CORE, 5), (CORE, 3)])
    assert [one["title"] for one in check.annotations] == ["2 tests failed here", "test_core.py::test_2"]
    assert "KeyError" in check.annotations[0]["message"] and "KeyError" in check.summary
    assert github.secret not in f"{check.annotations} {check.summary}"


def test_an_annotation_has_the_line_of_the_head_and_not_of_the_merge(repo, pr, executor):
    repo.push("main", {CORE: "# One.\n# Two.\n" + repo.git.run("show", f"main:{CORE}").decode()})
    fail_at(executor, [7])

    pr.comment("/bot run")

    assert annotated(pr.checks[0]) == [(CORE, 5)]


@pytest.mark.parametrize(
    "fault",
    [{}, {"after": True}, {"after": True, "status": None}, {"late": True, "status": 504}],
    ids=["lost", "answer lost", "connection lost", "late"],
)
@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_nothing_is_doubled_by_a_failed_write_or_a_restart(github, pr, bot, executor, method, fault):
    fail_at(executor, range(1, 121))
    github.fail(method, "/check-runs", **fault)

    pr.comment("/bot run")
    assert "FAILURE" in pr.replies[-1]
    bot.restart()
    bot.wait(seconds=20)
    github.land_late_writes()
    bot.wait(minutes=1)

    (check,) = pr.checks
    assert (check.conclusion, annotated(check)) == ("failure", [(CORE, line) for line in range(1, 121)])


def test_a_database_that_has_forgotten_a_check_finds_it(pr, bot, executor):
    fail_at(executor, [5])
    pr.comment("/bot run")

    with bot.context.database.write() as session:
        message = session.query(Message).filter(Message.check.is_not(None)).one()
        message.remote_id, message.annotations_sent, message.due_at = None, 0, bot.clock()
    bot.settle()

    assert [annotated(check) for check in pr.checks] == [[(CORE, 5)]]


def test_a_copy_that_lands_very_late_is_completed_too(github, pr, bot, executor):
    executor.hold()
    github.fail("POST", "/check-runs", status=504, late=True)
    pr.comment("/bot run")
    executor.release()
    bot.wait(minutes=2)
    github.land_late_writes()
    assert pr.checks[-1].conclusion is None

    bot.poll()

    assert pr.checks[-1].conclusion == "success"


def test_a_later_pipelines_check_never_goes_before_an_earlier_ones(github, pr, bot, executor):
    github.fail("POST", "/check-runs", times=2)
    pr.comment("/bot run")
    fail_at(executor, [5])
    pr.comment("/bot run --disable-reuse-test")
    for _ in range(3):
        bot.wait(minutes=1)

    assert [check.conclusion for check in pr.checks] == ["success", "failure"]


def test_too_many_annotations_are_counted(github, pr, executor):
    fail_at(executor, range(1, 502))

    pr.comment("/bot run")

    assert len(pr.checks[0].annotations) == 500
    assert pr.checks[0].summary.startswith("Tests failed at 501 lines")


def test_only_a_green_gate_makes_the_report_green(repo, pr, bot, executor):
    pr.comment("/bot run --stage-list CPU-PyTorch-1")
    executor.hold("H100")
    pr.comment("/bot run")
    pr.comment("/bot kill")
    executor.release()
    executor.missing_platforms = {"h100"}
    pr.comment("/bot run")
    pr.comment('/bot skip --comment "@everyone, the GPUs are away"')

    assert shown(pr) == [
        ("stagebot/partial-report", "success"),
        *(("stagebot/report", conclusion) for conclusion in ("cancelled", "action_required", "success")),
    ]
    assert pr.checks[-1].summary == "`Testing skipped by maintainer: @everyone, the GPUs are away`"


def test_a_green_check_is_withdrawn_with_the_gate(repo, pr):
    repo.push("release", {})
    pr.comment("/bot run")

    pr.retarget("release")
    assert shown(pr) == [("stagebot/report", "action_required")]
    assert pr.checks[0].title == pr.status.description

    pr.retarget("main")
    assert (pr.status.state, shown(pr)) == ("success", [("stagebot/report", "success")])


@pytest.mark.parametrize("how", ["click", "rerun", "rerun_suite"])
def test_a_click_reruns_only_what_has_not_passed(github, pr, executor, how):
    fail_at(executor, [5])
    pr.comment("/bot run --disable-fail-fast")
    executor.outcomes.clear()
    executor.forget()

    getattr(pr.checks[0], how)()
    click = next(
        d for d in github.deliveries if d.payload.get("action") in ("requested_action", "rerequested")
    )
    github.redeliver(click, new_id=False)

    assert executor.entries_run == ["test_core.py"]
    assert [check.conclusion for check in pr.checks] == ["failure", "success"]
    assert pr.status.state == "success"


def test_a_click_on_a_partial_run_keeps_its_flags(pr, executor):
    fail_at(executor, [5])
    pr.comment("/bot run --stage-list CPU-PyTorch-1")
    executor.outcomes.clear()

    pr.checks[0].click()

    assert shown(pr) == [("stagebot/partial-report", "failure"), ("stagebot/partial-report", "success")]
    assert pr.status.state == "pending"


def test_a_click_needs_the_rights_of_a_comment(repo, bot, executor):
    bot.configure(run_outsiders=True)
    fork = repo.open_pull_request(edit("core"), author="outsider")
    fail_at(executor, [5])
    fork.comment("/bot run")

    fork.checks[0].click(sender="outsider")
    assert "outsider" in fork.replies[-1] and len(bot.rows(Pipeline)) == 1

    bot.configure(run_outsiders=False)
    fork.checks[0].click()
    assert "STAGEBOT_RUN_OUTSIDERS" in fork.replies[-1] and len(bot.rows(Pipeline)) == 1

    bot.configure(run_outsiders=True)
    fork.checks[0].click()
    assert [pipeline.requested_by for pipeline in bot.rows(Pipeline)] == ["maintainer"] * 2


@pytest.mark.parametrize("how", ["click", "rerun_suite"])
def test_a_click_on_an_earlier_head_runs_nothing(github, pr, bot, executor, how):
    fail_at(executor, [5])
    pr.comment("/bot run")
    (check,) = pr.checks
    without_webhooks(github, lambda: pr.push(edit("core", "again")))

    getattr(check, how)()

    assert f"That check is for {check.commit[:7]}, and the head is now {pr.head[:7]}" in pr.replies[-1]
    assert len(bot.rows(Pipeline)) == 1


def test_merge_groups_and_branches_get_a_report_without_a_button(repo, pr, bot, executor):
    bot.configure(post_merge_branches="main")
    queue = repo.add_merge_queue(app=True)
    pr.comment("/bot run")
    executor.outcomes["test_long.py"] = "failed"
    commit = pr.enqueue().commit
    queue.advance()

    group, branch = repo.check_runs(commit)
    assert (group.name, group.conclusion) == ("stagebot/report", "success")
    assert (branch.name, branch.conclusion, branch.actions) == ("stagebot/post-merge-report", "failure", [])
    pipelines = len(bot.rows(Pipeline))
    branch.rerun(), branch.rerun_suite()
    assert len(bot.rows(Pipeline)) == pipelines


@pytest.mark.parametrize("revoked", [False, True])
def test_an_app_without_the_permission_works_as_before(github, repo, bot, revoked):
    if revoked:
        bot.poll()
    del github.app_permissions["checks"]
    pr = repo.open_pull_request(edit("core"))

    pr.comment("/bot run")
    bot.wait(seconds=5)

    assert (pr.status.state, pr.checks, check_writes(github)) == ("success", [], [])
    assert [message.key for message in bot.rows(Message) if message.due_at or message.error] == []


def test_checks_never_hold_back_the_gate_or_the_verdict(github, pr, bot, executor):
    bot.configure(writes_per_hour=12)
    fail_at(executor, range(1, 501))
    pr.comment("/bot run")
    assert pr.status.state == "failure" and "FAILURE" in pr.replies[-1]
    searches = [r for r in github.requests if r.operation == "checks/list-for-ref"]
    assert len(searches) == len(check_writes(github)) < 10

    github.fail("*", "/check-runs", times=math.inf)
    executor.outcomes.clear()
    pr.comment("/bot run")
    assert pr.status.state == "success" and "SUCCESS" in pr.replies[-1]


def test_a_group_that_cannot_be_planned_gets_a_check_that_says_why(repo, pr):
    repo.add_merge_queue(app=True)
    pr.comment("/bot run")
    repo.push("main", {H100_LIST: "tests: [\n"})
    pr.enqueue()

    (check,) = repo.check_runs(pr.group.commit)
    assert (check.conclusion, check.actions, H100_LIST in check.summary) == ("failure", [], True)
