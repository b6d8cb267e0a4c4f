"""Tests that run on the merge base do not vanish without a word."""

import pytest

from bot.store.models import Override
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import FILES, H100_LIST, edit, h100_list

LOST = "test_moe.py::test_lost"


def moe(**outcomes):
    tests = (
        TestReport(id=f"test_moe.py::test_{name}", outcome=outcome) for name, outcome in outcomes.items()
    )
    return EntryReport(entry="test_moe.py", outcome="passed", tests=tuple(tests))


@pytest.fixture(autouse=True)
def base(executor):
    executor.base_outcomes["test_moe.py"] = moe(it="passed", lost="passed", skips="skipped")


def asked_of_base(executor):
    entries = (entry for spec in executor.on_base for entry in spec.entries if entry.text == "test_moe.py")
    return [entry.run_only for entry in entries]


@pytest.mark.parametrize(
    ("here", "asked"),
    [
        (moe(it="passed", skips="skipped"), [("test_moe.py::test_skips",), (LOST,)]),
        (moe(it="passed", lost="skipped"), [(LOST,), ("test_moe.py::test_skips",)]),
    ],
    ids=["missing", "skipped"],
)
def test_a_lost_test_is_named_and_holds_the_gate(pr, executor, here, asked):
    executor.outcomes["test_moe.py"] = here
    pr.comment("/bot run")

    assert f"no longer run here** (1 test)\n\n```\n{LOST}\n```" in pr.replies[-1]
    assert pr.status.state == "pending"
    assert "/bot run --accept-lost-tests" in pr.status.description
    assert asked_of_base(executor) == asked


def test_the_base_is_collected_once_for_all_pull_requests_and_runs_no_test(repo, pr, executor):
    executor.outcomes["test_moe.py"] = moe(it="passed", lost="passed", skips="passed")
    pr.comment("/bot run")
    other = repo.open_pull_request(edit("core", "other"))
    other.comment("/bot run")
    assert (pr.status.state, other.status.state, asked_of_base(executor)) == ("success", "success", [()])


def test_the_bases_stored_result_spares_the_job(repo, bot, executor):
    bot.configure(post_merge_branches="main")
    executor.outcomes["test_moe.py"] = [moe(it="passed", lost="passed"), moe(it="passed")]
    repo.push("main", edit("core"))
    pr = repo.open_pull_request(edit("moe"))
    pr.comment("/bot run")
    assert (LOST in pr.replies[-1], pr.status.state, executor.on_base) == (True, "pending", [])


def test_a_base_that_once_could_not_list_its_tests_is_asked_again(repo, bot, executor):
    bot.configure(post_merge_branches="main")
    executor.outcomes["test_moe.py"] = ["error", moe(it="passed")]
    repo.push("main", edit("core"))
    pr = repo.open_pull_request(edit("moe"))
    pr.comment("/bot run")
    assert (LOST in pr.replies[-1], pr.status.state) == (True, "pending")


def test_a_red_run_starts_no_job_to_compare_tests(pr, executor):
    executor.outcomes["test_llama.py"] = "failed"
    pr.comment("/bot run --disable-fail-fast")
    assert asked_of_base(executor) == []


def test_accepting_needs_the_right_is_stored_and_runs_nothing_again(repo, pr, bot, executor):
    repo.permissions["lead"] = "write"
    bot.configure(override_users="lead")
    executor.outcomes["test_moe.py"] = "skipped"
    pr.comment("/bot run")
    pr.comment("/bot run --accept-lost-tests")
    assert (pr.status.state, bot.rows(Override)) == ("pending", [])

    executor.forget()
    pr.comment("/bot run --accept-lost-tests", author="lead")
    assert (pr.status.state, executor.specs) == ("success", {})
    assert [(o.who, o.reason) for o in bot.rows(Override)] == [("lead", f"test_moe.py::test_it\n{LOST}")]
    assert "`lead` has accepted that" in pr.replies[-1]


def test_an_acceptance_holds_for_its_commit_and_no_other(pr, executor):
    executor.outcomes["test_moe.py"] = moe(it="passed")
    pr.comment("/bot run --accept-lost-tests")
    pr.comment("/bot run --add-multi-gpu-test")
    assert pr.status.state == "success"

    pr.push({"README.md": "More.\n"})
    pr.comment("/bot run")
    assert (pr.status.state, LOST in pr.replies[-1]) == ("pending", True)


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_moe.py": FILES["tests/test_moe.py"]},
        {H100_LIST: h100_list("test_llama.py", "test_moe.py -k it")},
    ],
    ids=["its file", "its entry"],
)
def test_a_test_that_the_change_itself_removes_is_only_named(repo, executor, files):
    executor.outcomes["test_moe.py"] = moe(it="passed", skips="passed")
    executor.outcomes["test_moe.py -k it"] = lambda spec, entry: EntryReport(
        entry=entry.text, outcome="passed", tests=moe(it="passed").tests
    )
    repo.push("main", {"tests/test_moe.py": FILES["tests/test_moe.py"] + "def test_lost(): pass\n"})
    pr = repo.open_pull_request(files)
    pr.comment("/bot run")
    assert f"takes off the lists: `{LOST}`" in pr.replies[-1]
    assert (pr.status.state, asked_of_base(executor)) == ("success", [()])


def test_a_base_that_does_not_build_has_no_test_to_lose(pr, executor):
    executor.base_outcomes["CPU-Build"] = "failed"
    pr.comment("/bot run")
    assert "their tests were not compared" in pr.replies[-1]
    assert pr.status.state == "success"


def test_the_gate_waits_while_the_bases_jobs_are_lost(pr, bot, executor):
    report = executor.report
    executor.report = lambda spec, entries: None if entries[0].run_only is not None else report(spec, entries)
    pr.comment("/bot run")
    assert "not compared with the base's" in pr.replies[-1]
    assert pr.status.state == "pending"

    executor.report = report
    executor.base_outcomes.clear()
    pr.comment("/bot run")
    assert pr.status.state == "success"
