"""Post-merge pipelines, the unproven entries of overrides, and the audit of the input rules."""

import pytest

from bot.store.models import Shard
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import MULTI_GPU, POST_MERGE, PRE_MERGE, STAGES, TABLE, edit, listing

EVERY_STAGE = sorted([*PRE_MERGE, MULTI_GPU, *POST_MERGE])


@pytest.fixture
def watched(repo, bot):
    bot.configure(post_merge_branches="main, release/*", audit_share=0)
    return repo


def state_of(repo, commit):
    return repo.statuses(commit, "stagebot/post-merge")[-1].state


@pytest.mark.parametrize("branch", ["main", "release/1.0"])
def test_a_push_to_a_configured_branch_runs_every_stage(watched, executor, branch):
    commit = watched.push(branch, edit("core"))
    assert sorted(executor.started) == EVERY_STAGE
    assert state_of(watched, commit) == "success"
    assert (watched.statuses(commit), watched.commit_comments(commit)) == ([], [])


def test_stages_that_take_turns_do_so_on_each_branch(watched, bot):
    halves = "".join(f"  - {{name: CPU-Nightly-{k}_of_2, platform: cpu, list: l0_cpu}}\n" for k in (1, 2))
    table = {TABLE: STAGES.replace("models:", f"{halves}models:")}
    for number, branch in enumerate(("main", "main", "release/1.0", "main")):
        watched.push(branch, table | edit("core", str(number)))
    ran = sorted((shard.pipeline_id, shard.stage) for shard in bot.rows(Shard) if "Nightly" in shard.stage)
    assert [stage.removeprefix("CPU-Nightly-") for _, stage in ran] == [
        "1_of_2",
        "2_of_2",
        "1_of_2",
        "1_of_2",
    ]


def test_other_branches_are_left_alone(watched, executor):
    watched.push("experiment", edit("core"))
    assert executor.started == []


def test_a_burst_of_pushes_is_coalesced(watched, bot, executor):
    executor.hold()
    commits = [watched.push("main", edit("core", str(number))) for number in range(4)]
    executor.release()
    bot.settle()
    assert {spec.commit for spec in executor.specs.values()} == {commits[0], commits[-1]}


def test_a_pull_request_reuses_the_bases_results_and_its_merge_reuses_both(watched, executor):
    watched.push("main", edit("core"))
    executor.forget()
    pr = watched.open_pull_request(edit("moe"))
    pr.comment("/bot run")
    pr.merge()
    assert executor.entries_run == ["CPU-Build", "CPU-Sanity", "test_moe.py"]


def test_a_failure_does_not_stop_the_other_stages_and_is_said_on_the_commit(watched, executor):
    executor.outcomes["test_core.py"] = "failed"
    executor.hold("H100-Triton")
    commit = watched.push("main", edit("core"))
    assert executor.running == ["H100-Triton-1"]
    executor.release()
    watched.push("experiment", {"x": ""})
    assert state_of(watched, commit) == "failure"
    assert "test_core.py::test_it" in watched.commit_comments(commit)[0]


@pytest.mark.parametrize("configured", ["main", "none"])
def test_what_an_override_left_unproven_runs_after_the_merge(pr, bot, executor, configured):
    bot.configure(post_merge_branches=configured)
    pr.comment("/bot run --gpu-type CPU")
    pr.comment('/bot skip --comment "the GPUs are busy"')
    executor.forget()
    executor.outcomes["test_moe.py"] = "failed"
    merged = pr.merge()

    assert {spec.commit for spec in executor.specs.values()} == {merged}
    assert ("test_long.py" in executor.entries_run) == (configured == "main")
    assert "test_core.py" not in executor.entries_run
    assert f"left unproven, on `main` at {merged[:7]}: 2 entries passed, 1 failed." in pr.replies[-1]
    assert "test_moe.py::test_it" in pr.replies[-1]
    assert sum("left unproven" in reply for reply in pr.replies) == 1


def test_a_skipped_stage_whose_list_the_head_lacked_is_owed_whole(repo, pr, executor):
    table = STAGES.replace("models:", "  - {name: CPU-New, platform: cpu, list: l0_new}\nmodels:")
    new = {"test_lists/test-db/l0_new.yml": listing("l0_new", ({}, ["test_wide.py"]))}
    repo.push("main", {TABLE: table} | new)
    pr.comment('/bot skip --comment "no time to rebase"')
    executor.outcomes["test_wide.py"] = "failed"
    pr.merge()
    assert "6 entries passed, 1 failed." in pr.replies[-1]


def test_a_full_run_after_an_override_leaves_nothing_to_run_after_the_merge(pr, executor):
    pr.comment('/bot skip --comment "for now"')
    pr.comment("/bot run")
    executor.forget()
    pr.merge()
    assert executor.started == []


def test_an_audit_failure_that_repeats_voids_the_result_and_names_the_rule(watched, bot, executor):
    watched.push("main", edit("core"))
    pr = watched.open_pull_request({"README.md": "More.\n"})
    pr.comment("/bot run")
    assert pr.status.state == "success"

    bot.configure(audit_share=1)
    executor.forget()
    executor.outcomes["test_llama.py"] = "failed"
    commit = watched.push("main", edit("moe"))
    assert executor.entries_run.count("test_llama.py") == 1
    (report,) = watched.commit_comments(commit)
    assert "missed a failure.** `test_llama.py`" in report
    assert "Changed since: `lib/moe.py`" in report
    assert "`test_lists/stages.yml:26: lib/moe.py`" in report
    assert pr.status.state == "pending"


def test_an_audit_failure_that_does_not_repeat_is_no_miss(watched, bot, executor):
    watched.push("main", edit("core"))
    bot.configure(audit_share=1)
    flaky = TestReport(id="test_llama.py::test_it", outcome="flaky", message="once")
    executor.outcomes["test_llama.py"] = EntryReport(entry="test_llama.py", outcome="passed", tests=(flaky,))
    commit = watched.push("main", edit("moe"))
    assert (state_of(watched, commit), watched.commit_comments(commit)) == ("success", [])
