"""Whose fault a failure is, and what to do. `cli/test_planted_failures.py` shows it with real pytest."""

import re

from bot.store.models import Flake, Override, Pause
from pipelines.worker.protocol import EntryReport, TestReport
from tests.bot.project import FILES, MULTI_GPU, PRE_MERGE, WAIVERS, edit


def test_the_failed_tests_alone_run_on_the_merge_base_with_its_own_build(repo, pr, executor):
    fork = repo.tip()
    repo.push("main", edit("llama"))
    executor.outcomes["test_moe.py"] = "failed"
    pr.comment("/bot run")

    build, tests = executor.on_base
    assert (build.stage, build.commit, tests.commit, tests.needs) == ("CPU-Build", fork, fork, (build.id,))
    assert [entry.only.ids for entry in tests.entries] == [("test_moe.py::test_it",)]
    assert "**This change broke it** (`this_change`, 1 failure)" in pr.replies[-1]
    assert "stagebot run --stage-list H100-PyTorch --test test_moe.py::test_it" in pr.replies[-1]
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


def test_the_bases_stored_results_spare_the_run(repo, bot, executor):
    bot.configure(post_merge_branches="main")
    executor.outcomes["test_moe.py"] = "failed"
    repo.push("main", edit("core"))
    pr = repo.open_pull_request(edit("moe"))
    pr.comment("/bot run")
    assert "`fails_on_base`" in pr.replies[-1]
    assert (executor.on_base, pr.status.state) == ([], "failure")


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
