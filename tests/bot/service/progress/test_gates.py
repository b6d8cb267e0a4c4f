"""Never green without evidence."""

import pytest

from bot.cli import invalidate
from bot.store.models import Job, Override
from pipelines.worker.protocol.spec_and_report import EntryReport, Machine, TestReport
from tests.bot.project import (
    CPU_LIST,
    FILES,
    H100_LIST,
    MULTI_GPU,
    PRE_MERGE,
    STAGES,
    TABLE,
    WAIVERS,
    edit,
    h100_list,
    listing,
)

TRITON = "  - {name: H100-Triton, platform: h100, list: l0_h100}\n"
NOT_AS_BEFORE = "Entries removed, changed or moved to where they run less: `H100-PyTorch: test_moe.py`"


def test_a_stage_in_which_every_test_skips_is_not_green(pr, executor):
    executor.outcomes["test_kernel.py"] = "skipped"
    pr.comment("/bot run")
    assert "no test ran" in pr.replies[-1]
    assert pr.status.state == "failure"


@pytest.mark.parametrize(
    ("test", "gate"), [("test_kernel.py::test_it", "success"), ("test_kernel.py", "failure")]
)
def test_a_tolerated_failure_to_import_is_no_test_that_ran(pr, bot, executor, test, gate):
    bot.configure(tolerate_base_failures=True)
    tests = (TestReport(id=test, outcome="failed", message="ImportError: no module named triton"),)
    report = EntryReport(entry="test_kernel.py", outcome="failed", tests=tests)
    executor.outcomes["test_kernel.py"] = executor.base_outcomes["test_kernel.py"] = report
    pr.comment("/bot run")
    assert (pr.status.state, "no test ran" in pr.replies[-1]) == (gate, gate == "failure")


def test_an_entry_whose_tests_all_skip_is_named_and_never_reused(pr, executor):
    executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = "skipped"
    pr.comment("/bot run")
    assert "all skipped, which prove nothing: `test_moe.py`" in pr.replies[-1]
    executor.forget()
    pr.comment("/bot run")
    assert executor.entries_run == ["test_moe.py"]
    assert pr.status.state == "success"


def test_a_stage_that_is_all_waived_needs_no_gpu(repo, executor):
    repo.push("main", {WAIVERS: "full:sm90/* SKIP (no machines this week)\n"})
    executor.missing_platforms = {"h100"}
    pr = repo.open_pull_request(edit("core"))
    pr.comment("/bot run")
    assert (executor.started, pr.status.state) == (PRE_MERGE[:3], "success")


@pytest.mark.parametrize(
    "report",
    [
        {"entries": ()},
        {"commit": "0" * 40},
        {"job": "another"},
        {"machine": Machine(sm=120)},
        {"error": "the set-up failed"},
    ],
)
def test_a_report_that_does_not_match_the_plan_is_no_pass_now_or_later(pr, bot, executor, report):
    bot.configure(infrastructure_retries=0)
    executor.hold("H100-Triton")
    for _ in range(2):
        pr.comment("/bot run")
        executor.end("H100-Triton-1", **report)
        bot.settle()
        assert pr.status.state == "failure"


@pytest.mark.parametrize("outcome", ["passed", "waived", "deselected", "error"])
def test_an_entry_with_no_test_to_show_is_an_error(pr, executor, outcome):
    executor.outcomes["test_moe.py"] = EntryReport(entry="test_moe.py", outcome=outcome)
    pr.comment("/bot run")
    assert pr.status.state == "failure"


def test_a_stage_whose_list_comes_out_empty_fails_before_a_gpu_is_spent(repo, executor):
    pr = repo.open_pull_request({CPU_LIST: listing("l0_cpu", ({}, []))})
    pr.comment("/bot run")
    assert "its list has no entry" in pr.replies[-1]
    assert (executor.started, pr.status.state) == ([], "failure")


def test_an_error_in_the_lists_is_found_before_a_gpu_is_spent(repo, executor):
    pr = repo.open_pull_request({CPU_LIST: "version: 0.0.1\nl0_cpu:\n- tests: [\n"})
    pr.comment("/bot run")
    assert "test_lists/test-db/l0_cpu.yml:" in pr.replies[-1]
    assert executor.started == []


@pytest.mark.parametrize(
    "table",
    [
        STAGES.replace(TRITON, ""),
        STAGES.replace(TRITON, TRITON.replace("h100, list", "cpu, list")),
        STAGES.replace("sm: 90}", "sm: 90, optional: true}"),
        None,
    ],
)
def test_a_pull_request_cannot_drop_a_gating_stage(repo, executor, table):
    executor.outcomes["test_kernel.py"] = "failed"
    pr = repo.open_pull_request({TABLE: table})
    pr.comment("/bot run")
    assert executor.job_of("H100-Triton-1").platform == "h100"
    assert "take effect after the merge" in pr.replies[-1]
    assert pr.status.state == "failure"


def test_a_pull_request_cannot_widen_its_own_reuse(pr, executor):
    pr.comment("/bot run")
    executor.forget()
    pr.push({TABLE: STAGES + "  - {paths: [lib/], affects: []}\n"} | edit("core", "again"))
    pr.comment("/bot run")
    assert executor.started == PRE_MERGE
    assert "take effect after the merge: `inputs`" in pr.replies[-1]


def test_a_pull_request_can_add_stages_and_multi_gpu_paths(repo, executor):
    table = STAGES.replace(TRITON, TRITON + "  - {name: CPU-More, platform: cpu, list: l0_b200}\n")
    pr = repo.open_pull_request({TABLE: table.replace("[lib/parallel.py]\n", "[lib/]\n")} | edit("core"))
    pr.comment("/bot run")
    assert {"CPU-More-1", MULTI_GPU} <= set(executor.started)


def test_a_stage_on_a_platform_that_the_base_does_not_know_waits_for_an_override(repo, executor):
    table = STAGES.replace(
        "stages:\n", "  mine: {label: anywhere}\nstages:\n  - {name: X-New, platform: mine, list: l0_cpu}\n"
    )
    pr = repo.open_pull_request({TABLE: table})
    pr.comment("/bot run")
    assert (executor.started, pr.status.state) == (PRE_MERGE, "pending")
    pr.comment('/bot skip --comment "a new platform"')
    assert "- `X-New`: `test_core.py`" in pr.replies[-1]
    assert pr.status.state == "success"


def test_a_stage_that_the_base_has_added_runs_without_a_rebase(repo, pr, executor):
    table = STAGES.replace(TRITON, TRITON + "  - {name: CPU-New, platform: cpu, list: l0_new}\n")
    repo.push(
        "main", {TABLE: table, "test_lists/test-db/l0_new.yml": listing("l0_new", ({}, ["test_moe.py"]))}
    )
    pr.comment("/bot run")
    assert ("CPU-New-1" in executor.started, pr.status.state) == (True, "success")


def test_a_waiver_on_the_base_tip_applies_without_a_rebase(repo, pr, executor):
    repo.push("main", {WAIVERS: "full:sm90/test_moe.py SKIP (bug 1) expires=2020-01-01\n"})
    pr.comment("/bot run")
    assert "test_moe.py" not in executor.entries_run
    assert "Overdue waivers" in pr.replies[-1]


def test_lifting_a_waiver_runs_the_test(repo, executor):
    repo.push("main", {WAIVERS: "test_moe.py::test_it SKIP (bug 1)\n"})
    pr = repo.open_pull_request(edit("core"))
    pr.comment("/bot run")
    executor.forget()
    pr.push({WAIVERS: ""})
    pr.comment("/bot run")
    assert executor.entries_run == ["test_moe.py"]
    assert executor.job_of(executor.started[0]).entries[0].waivers == ()
    assert "Waivers lifted: `test_moe.py::test_it SKIP (bug 1)`" in pr.replies[-1]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({WAIVERS: "test_moe.py SKIP (bug 2)\n"}, "Waivers added: `test_moe.py SKIP (bug 2)`"),
        ({H100_LIST: h100_list("test_llama.py")}, NOT_AS_BEFORE),
        ({H100_LIST: h100_list("test_llama.py", "test_moe.py --ignore=x")}, NOT_AS_BEFORE),
        ({"tests/test_moe.py": FILES["tests/test_moe.py"] + "# skips\n"}, "edits: `test_moe.py::test_it`"),
    ],
)
def test_coverage_given_up_is_named_and_needs_the_right_to_override(repo, bot, executor, files, named):
    repo.permissions["lead"] = "write"
    bot.configure(override_users="lead")
    executor.outcomes["test_moe.py"] = "skipped"
    pr = repo.open_pull_request(files)
    pr.comment("/bot run")
    assert named in pr.replies[-1]
    assert (pr.status.state, bot.rows(Override)) == ("pending", [])
    pr.comment("/bot reuse-pipeline")
    assert pr.status.state == "pending"

    pr.comment("/bot run", author="lead")
    assert pr.status.state == "success"
    assert [(override.kind, override.who) for override in bot.rows(Override)] == [("coverage", "lead")]


def test_skipping_a_test_that_fails_on_the_base_is_coverage_given_up(repo, bot, executor):
    bot.configure(post_merge_branches="main", override_users="lead")
    executor.outcomes["test_moe.py"] = "failed"
    repo.push("main", edit("moe"))
    executor.outcomes["test_moe.py"] = "skipped"
    pr = repo.open_pull_request({"tests/test_moe.py": FILES["tests/test_moe.py"] + "# skips\n"})
    pr.comment("/bot run")
    assert pr.status.state == "pending"
    assert "edits: `test_moe.py::test_it`" in pr.replies[-1]


def test_a_retarget_withdraws_green(repo, pr):
    repo.push("release/1.0", {"README.md": "A release.\n"})
    pr.comment("/bot run")
    pr.retarget("release/1.0")
    assert pr.status.state == "pending"
    pr.comment("/bot reuse-pipeline")
    assert "another base branch" in pr.replies[-1]


def test_pull_requests_that_share_a_commit_get_the_worst_gate(repo, pr):
    pr.comment("/bot run")
    twin = repo.open_pull_request(head=pr.head)
    assert pr.status.state == "pending"
    assert f"#{twin.number}" in pr.status.description
    twin.close()
    assert pr.status.state == "success"


def test_closing_the_pull_request_that_was_overridden_does_not_leave_its_green_to_the_other(repo, pr):
    twin = repo.open_pull_request(head=pr.head)
    twin.comment('/bot skip --comment "x"')
    twin.close()
    assert pr.status.state == "pending"


@pytest.mark.parametrize(
    "flags", [["--node", "bad-node"], ["--platform", "h100", "--since", "2027-01-04T09:00:30"]]
)
def test_invalidating_results_withdraws_green_and_runs_them_again(
    pr, bot, executor, monkeypatch, capsys, flags
):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    executor.node = "bad-node"
    executor.release()
    bot.wait(minutes=1)
    assert {job.node for job in bot.rows(Job)} == {"node-1", "bad-node"}
    pr.push({"README.md": "More.\n"})
    pr.comment("/bot reuse-pipeline")

    monkeypatch.setattr(invalidate, "open_store_context", lambda: bot.context)
    assert invalidate.main(flags) == 0
    assert capsys.readouterr().out == "Voided 1 result.\n"
    bot.settle()
    assert pr.status.state == "pending"

    executor.forget()
    pr.comment("/bot run")
    assert (executor.entries_run, pr.status.state) == (["test_kernel.py"], "success")


def test_invalidating_the_proof_of_a_reused_pipeline_withdraws_green(pr, bot, executor, monkeypatch):
    bot.configure(reuse_pipeline_needs_proof=True)
    pr.comment("/bot run")
    pr.push(edit("moe"))
    executor.node = "bad-node"
    pr.comment("/bot run --test-backend pytorch")
    pr.comment("/bot reuse-pipeline")
    assert pr.status.state == "success"

    monkeypatch.setattr(invalidate, "open_store_context", lambda: bot.context)
    invalidate.main(["--node", "bad-node"])
    bot.settle()
    assert pr.status.state == "pending"
