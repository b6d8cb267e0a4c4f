"""Whose fault a failure is, and what to do. `cli/test_planted_failures.py` shows it with real pytest."""

import re
from dataclasses import replace

import pytest

from bot.store.models import Flake, Override, Pause
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import FILES, H100_LIST, MULTI_GPU, PRE_MERGE, TABLE, WAIVERS, edit, h100_list, listing
from tests.bot.service_harness import REPOSITORY


def failure(id, message="AssertionError: it broke"):
    return TestReport(id=id, outcome="failed", message=message)


def entry_of(*tests):
    outcome = "failed" if any(test.outcome == "failed" for test in tests) else "passed"
    return EntryReport(entry=tests[0].id.partition("::")[0], outcome=outcome, tests=tests)


def test_the_failed_tests_run_on_the_merge_base_with_its_own_build(repo, pr, executor):
    repo.push("main", edit("llama"))
    merge_base = repo.tip()
    executor.outcomes["test_moe.py"] = "failed"
    pr.comment("/bot run")

    build, tests = executor.on_base
    assert (build.stage, build.commit, tests.commit, tests.needs) == (
        "CPU-Build",
        merge_base,
        merge_base,
        (build.id,),
    )
    assert tests.stop_after == ("test_moe.py::test_it",)
    assert "**This change broke it** (`this_change`, 1 failure)" in pr.replies[-1]
    command = "stagebot run --stage-list H100-PyTorch --test test_moe.py --once"
    assert f"{command} --merge --base {merge_base[:12]}\n" in pr.replies[-1]
    assert re.search(r"\n\nGPU-minutes: [\d.]+ spent, 0.0 saved by reuse.\n\n<!--", pr.replies[-1])


def test_the_base_is_asked_once_and_its_answer_vouches_for_nothing(repo, pr, executor):
    executor.outcomes["test_moe.py"] = ["failed", "failed", "passed"]
    pr.comment("/bot run --disable-fail-fast")
    pr.comment("/bot run")
    assert len(executor.on_base) == 2
    assert "0.0 spent, 2.0 saved by reuse" in pr.replies[-1]

    pr.push({"lib/core.py": FILES["lib/core.py"]})
    executor.forget()
    pr.comment("/bot run")
    assert executor.started == PRE_MERGE


def test_a_build_that_the_change_leaves_alone_is_not_made_again_for_the_base(repo, executor):
    executor.outcomes["test_moe.py"] = "failed"
    pr = repo.open_pull_request({"tests/test_moe.py": FILES["tests/test_moe.py"] + "    assert 0\n"})
    pr.comment("/bot run")
    assert [spec.needs for spec in executor.on_base] == [(executor.job_of("CPU-Build").id,)]
    assert "`this_change`" in pr.replies[-1]


def test_two_stages_with_one_failure_ask_the_base_once(pr, executor):
    pr.push({H100_LIST: h100_list("test_llama.py", "test_moe.py", "test_kernel.py")})
    executor.outcomes["test_kernel.py"] = "failed"
    pr.comment("/bot run --disable-fail-fast")
    assert [spec.stop_after for spec in executor.trials_on_base] == [("test_kernel.py::test_it",)]
    assert "(`this_change`, 2 failures)" in pr.replies[-1]


@pytest.mark.parametrize(
    ("stored", "now", "cause"), [("passed", "failed", "fails_on_base"), ("failed", "passed", "this_change")]
)
def test_the_base_is_tried_now_whatever_its_stored_result_says(repo, bot, executor, stored, now, cause):
    bot.configure(post_merge_branches="main")
    executor.outcomes["test_moe.py"] = stored
    repo.push("main", edit("core"))
    executor.outcomes["test_moe.py"], executor.base_outcomes["test_moe.py"] = "failed", now
    pr = repo.open_pull_request(edit("moe"))
    pr.comment("/bot run")
    assert f"`{cause}`" in pr.replies[-1]
    assert (len(executor.on_base), pr.status.state) == (1, "failure")


def test_when_the_bases_results_cannot_be_had_the_cause_is_unknown_and_blocks(pr, bot, executor):
    bot.configure(tolerate_base_failures=True)
    executor.outcomes["test_moe.py"] = "failed"
    executor.base_outcomes["CPU-Build"] = "failed"
    pr.comment("/bot run")
    assert "`unknown`" in pr.replies[-1]
    assert pr.status.state == "failure"


def test_a_setting_lets_the_bases_failures_through_as_an_override(pr, bot, executor):
    bot.configure(tolerate_base_failures=True)
    executor.outcomes["test_kernel.py"] = executor.base_outcomes["test_kernel.py"] = "failed"
    pr.comment("/bot run --add-multi-gpu-test")

    assert (executor.started, executor.cancelled) == ([*PRE_MERGE, MULTI_GPU], [])
    assert "the base has them too: `test_kernel.py::test_it`" in pr.replies[-1]
    assert pr.status.state == "success"
    assert [(o.kind, o.who, o.reason) for o in bot.rows(Override)] == [
        ("coverage", "maintainer", "test_kernel.py::test_it")
    ]


def test_a_crash_that_the_base_has_too_is_said_to_be_there_and_is_not_let_through(pr, bot, executor):
    bot.configure(tolerate_base_failures=True)
    crash = entry_of(TestReport(id="test_moe.py::test_it", outcome="failed", message="Crash", cause="crash"))
    executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = crash
    pr.comment("/bot run")
    assert "(`crash`, 1 failure)" in pr.replies[-1]
    assert "It happens on the merge base too" in pr.replies[-1]
    assert pr.status.state == "failure"


def test_a_tolerated_failure_hides_no_failure_of_the_session(pr, bot, executor):
    bot.configure(tolerate_base_failures=True)
    executor.base_outcomes["test_moe.py"] = old = entry_of(failure("test_moe.py::test_it"))
    executor.outcomes["test_moe.py"] = replace(old, message="pytest exited with status 1: a leak")
    pr.comment("/bot run")
    assert ("a leak" in pr.replies[-1], pr.status.state) == (True, "failure")


def test_a_crash_that_the_change_brought_is_offered_no_waiver(pr, executor):
    crash = entry_of(TestReport(id="test_moe.py::test_it", outcome="failed", message="Crash", cause="crash"))
    executor.outcomes["test_moe.py"] = crash
    pr.comment("/bot run")
    assert "It does not happen on the merge base" in pr.replies[-1]
    assert "To waive it" not in pr.replies[-1]


def test_an_entry_in_error_is_offered_no_waiver(pr, executor):
    executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = "error"
    pr.comment("/bot run")
    assert "**The stage is in error**" in pr.replies[-1]
    assert "SKIP" not in pr.replies[-1]


def test_waiving_every_test_of_a_run_is_not_offered(pr, executor):
    for entry in ("test_core.py", "test_llama.py", "test_moe.py", "test_kernel.py"):
        executor.outcomes[entry] = executor.base_outcomes[entry] = "failed"
    pr.comment("/bot run --disable-fail-fast")
    assert "no waiver is offered" in pr.replies[-1]
    assert "SKIP" not in pr.replies[-1]


@pytest.mark.parametrize(
    "test", [failure("test_kernel.py"), replace(failure("test_kernel.py::test_it"), in_fixture=True)]
)
def test_a_stage_in_which_every_import_or_fixture_fails_is_offered_no_waiver(pr, executor, test):
    broken = entry_of(test)
    executor.outcomes["test_kernel.py"] = executor.base_outcomes["test_kernel.py"] = broken
    pr.comment("/bot run --disable-fail-fast")
    assert "`fails_on_base`" in pr.replies[-1]
    assert "SKIP" not in pr.replies[-1]


def test_the_offered_waiver_names_a_literal_star_and_the_file_that_is_read(github, bot, executor):
    upstream = "tests/integration/test_lists/"
    files = {name.replace("test_lists/", upstream) if name != TABLE else name: FILES[name] for name in FILES}
    pr = github.create_repository(REPOSITORY, files).open_pull_request(edit("core"))
    star = entry_of(failure("test_moe.py::test_op[*]"))
    executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = star
    pr.comment("/bot run")
    assert f"add to `{upstream}waives.txt`" in pr.replies[-1]
    assert "full:sm90/literal:test_moe.py::test_op[*] SKIP" in pr.replies[-1]


def test_no_waiver_is_offered_that_would_not_name_its_test(pr, executor):
    odd = entry_of(failure("test_moe.py::test_it[a] #b]"))
    executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = odd
    pr.comment("/bot run")
    assert "`fails_on_base`" in pr.replies[-1]
    assert "To waive it" not in pr.replies[-1]


def test_the_offered_waiver_is_narrow_and_works_as_it_stands(pr, executor):
    executor.outcomes["test_llama.py"] = executor.base_outcomes["test_llama.py"] = "failed"
    pr.comment("/bot run")
    line = "full:sm90/model:llama/test_llama.py::test_it SKIP (fails on base in pipeline 1)"
    assert f"```\n{line}\n```" in pr.replies[-1]

    pr.push({WAIVERS: line + "\n"})
    pr.comment("/bot run")
    (entry,) = (entry for spec in executor.for_verdicts[-2:] for entry in spec.entries if entry.waivers)
    assert entry.waivers[0].pattern == "test_llama.py::test_it"


def test_a_grid_shows_where_gpus_differ(pr, executor):
    executor.outcomes["B200-PyTorch-1", "test_moe.py"] = "failed"
    pr.comment("/bot run --extra-stage B200-PyTorch --disable-fail-fast")
    assert "| SM 90  | SM 100 |" in pr.replies[-1]
    assert "| `test_moe.py::test_it` | passed | failed |" in pr.replies[-1]


def test_flakes_are_shown_and_counted_for_each_sm(pr, bot, executor):
    flaky = TestReport(id="test_moe.py::test_it", outcome="flaky", message="once")
    executor.outcomes["test_moe.py"] = EntryReport(entry="test_moe.py", outcome="passed", tests=(flaky,))
    pr.comment("/bot run --extra-stage B200-PyTorch")
    pr.comment("/bot run --disable-reuse-test --gpu-type H100")
    assert "`test_moe.py::test_it (2 times so far)`" in pr.replies[-1]
    assert "2 flaky" in pr.status.description
    assert {flake.sm: flake.count for flake in bot.rows(Flake)} == {90: 2, 100: 1}


def test_repeat_runs_again_what_has_passed(pr, executor):
    pr.comment("/bot run")
    executor.forget()
    for _ in range(2):
        pr.comment("/bot run --test test_kernel.py --repeat 20")
    assert [entry.repeat for spec in executor.for_verdicts for entry in spec.entries] == [20, 20]


@pytest.mark.parametrize("tolerant", [False, True])
def test_a_flake_that_a_repeat_finds_is_not_blamed_on_the_change_nor_let_through(pr, bot, executor, tolerant):
    def flake(times):
        once = entry_of(failure("test_moe.py::test_it", f"TimeoutError (failed {times} of 20)"))
        return lambda spec, entry: once if entry.repeat == 20 else "passed"

    bot.configure(tolerate_base_failures=tolerant)
    executor.outcomes["test_moe.py"], executor.base_outcomes["test_moe.py"] = flake(2), flake(3)
    pr.comment("/bot run --test test_moe.py --repeat 20")
    assert "`fails_on_base`" in pr.replies[-1]
    assert "completed with state FAILURE" in pr.replies[-1]


def test_a_new_post_merge_failure_is_reported_once_with_its_suspects(repo, bot, executor):
    tracker = repo.open_pull_request({"x": ""})
    bot.configure(post_merge_branches="main", failure_issue=tracker.number, audit_share=0)
    repo.push("main", edit("core"))
    executor.outcomes["test_long.py"] = "failed"
    with bot.paused():
        suspects = [repo.push("main", edit("core", str(number))) for number in range(2)]
    repo.push("main", edit("core", "still broken"))
    (report,) = tracker.replies
    assert "test_long.py::test_it" in report
    assert all(commit[:7] in report.partition("Suspect commits:")[2] for commit in suspects)

    for outcome in ("passed", "failed"):
        executor.outcomes["test_long.py"] = outcome
        repo.push("main", edit("core", outcome))
    assert len(tracker.replies) == 2


@pytest.mark.parametrize("name", ["test_it", f"test_it[{'x' * 3000}]"], ids=["short", "long"])
def test_a_post_merge_failure_is_news_again_only_with_another_kind_of_error(repo, bot, executor, name):
    tracker = repo.open_pull_request({"x": ""})
    bot.configure(post_merge_branches="main", failure_issue=tracker.number, audit_share=0)
    reports = []
    for error in ("assert 0.31 < 0.1", "assert 0.275 < 0.1", "KeyError", "assert 0.4 < 0.1"):
        executor.outcomes["test_long.py"] = entry_of(failure(f"test_long.py::{name}", error))
        repo.push("main", edit("core", error))
        reports.append(len(tracker.replies))
    assert reports == [1, 1, 2, 2]
    assert "merge base" not in tracker.replies[0]


def test_suspects_reach_back_past_a_pipeline_in_which_the_stage_gave_no_answer(repo, bot, executor):
    bot.configure(post_merge_branches="main", audit_share=0)
    sound = repo.push("main", edit("core"))
    executor.outcomes["test_long.py"] = ["error", "failed"]
    culprit, last = (repo.push("main", edit("core", note)) for note in ("one", "two"))
    suspects = repo.commit_comments(last)[0].partition("Suspect commits:")[2]
    assert (culprit[:7] in suspects, sound[:7] in suspects) == (True, False)


def test_a_paused_platform_is_left_out_by_an_override_until_the_pause_ends(pr, bot, clock, executor):
    with bot.context.database.write() as session:
        until = clock().replace(hour=12)
        session.add(
            Pause(platform="h100", who="duty", reason="no power", created_at=clock(), expires_at=until)
        )
    pr.comment("/bot run")
    assert "`duty` has paused `h100` until 2027-01-04 12:00+00:00: `no power`" in pr.replies[-1]
    assert (executor.started, pr.status.state) == (PRE_MERGE[:3], "success")
    assert [(o.kind, o.who, len(o.unproven)) for o in bot.rows(Override)] == [("pause", "duty", 3)]

    pr.comment("/bot run --gpu-type H100")
    assert "state INCOMPLETE" in pr.replies[-1]
    bot.wait(hours=4)
    pr.comment("/bot run")
    assert executor.started == PRE_MERGE


def test_a_writers_override_is_not_passed_on_to_a_later_push(pr, bot, clock):
    with bot.paused():
        pr.comment('/bot skip --comment "docs only"')
        clock.advance(seconds=30)
        pr.push(edit("core", "not docs"))
    assert "An override is for the commit that you saw" in pr.replies[-1]
    assert pr.status.state == "pending"


def test_an_edit_in_either_of_tensorrt_llms_test_folders_gets_no_excuse(github, bot, executor):
    entries = ["test_a.py", "unittest/test_b.py"]
    places = ["tests/integration/defs/test_a.py", "tests/unittest/test_b.py"]
    table = "version: 1\ntests_root: tests/integration/defs\nplatforms: {cpu: {}}\n"
    files = {
        TABLE: f"{table}stages: [{{name: CPU-Tests, platform: cpu, list: l0}}]\n",
        "test_lists/test-db/l0.yml": listing("l0", ({}, entries)),
        **dict.fromkeys(places, "def test_it(): pass\ndef test_other(): pass\n"),
    }
    repo = github.create_repository(REPOSITORY, files)
    pr = repo.open_pull_request(dict.fromkeys(places, "def test_it(): assert 1\ndef test_other(): pass\n"))
    executor.outcomes["unittest/test_b.py"] = "skipped"
    pr.comment("/bot run")

    assert executor.job_of("CPU-Tests-1").unexcused == tuple(f"{entry}::test_it" for entry in entries)
    assert "unittest/test_b.py::test_it" in pr.replies[-1]
