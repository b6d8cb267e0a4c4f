"""What `run` starts, in which order, and what it says."""

import re

import pytest

from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import MULTI_GPU, POST_MERGE, PRE_MERGE, STAGES, TABLE, edit


def test_a_run_makes_two_comments_and_sets_the_gate(pr, executor):
    assert pr.status.state == "pending"
    pr.comment("/bot run")

    start, end = pr.replies
    sha = pr.head[:7]
    assert start.startswith(f"PR_Github #1 [ run ] triggered by Bot. Commit: {sha} [Link to invocation](http")
    assert end.splitlines()[:2] == [
        f"PR_Github #1 [ run ] completed with state SUCCESS. Commit: {sha}",
        "L0_MergeRequest_PR pipeline #1 completed with status: 'SUCCESS'",
    ]
    assert executor.started == PRE_MERGE
    assert {spec.commit for spec in executor.for_verdicts} == {pr.head}
    assert (pr.status.state, pr.status.description) == (
        "success",
        f"PR_Github #1: 4 passed, 0 failed, 0 skipped (on main at {pr.repository.tip()[:7]})",
    )


def test_the_first_comment_is_edited_as_stages_move(pr, bot, executor):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    bot.wait(seconds=30)
    assert "`H100-Triton-1`  | running" in pr.replies[0]
    assert "`CPU-PyTorch-1`  | passed" in pr.replies[0]
    assert pr.status.state == "pending"

    executor.release()
    bot.settle()
    assert len(pr.replies) == 2
    assert "running" not in pr.replies[0]


def test_the_job_names_are_settings(pr, bot):
    bot.configure(job_name="Gate", pipeline_name="/LLM/{branch}/L0", status_context="ci")
    pr.comment("/bot run")
    assert pr.replies[-1].startswith("Gate #1 [ run ]")
    assert "\n/LLM/main/L0 pipeline #1 completed with status: 'SUCCESS'" in pr.replies[-1]
    assert pr.repository.statuses(pr.head, "ci")[-1].state == "success"


def test_a_failure_names_its_test_and_first_error_line(pr, executor):
    executor.outcomes["test_moe.py"] = "failed"
    pr.comment("/bot run")
    assert "completed with state FAILURE" in pr.replies[-1]
    assert "completed with status: 'FAILURE'" in pr.replies[-1]
    assert "  test_moe.py::test_it\n    AssertionError: it broke\n" in pr.replies[-1]
    assert pr.status.state == "failure"
    assert "test_moe.py::test_it" in pr.status.description


def test_builds_come_first_then_single_gpu_then_multi_gpu(pr, bot, executor):
    executor.hold()
    pr.comment("/bot run --add-multi-gpu-test")
    assert executor.running == ["CPU-Build"]

    executor.end("CPU-Build")
    bot.settle()
    assert executor.running == PRE_MERGE[1:]
    assert executor.job_of("H100-Triton-1").needs == (executor.job_of("CPU-Build").id,)

    for stage in PRE_MERGE[1:]:
        executor.end(stage)
    bot.settle()
    assert executor.running == [MULTI_GPU]
    assert executor.job_of(MULTI_GPU).gpus == 2


def test_a_failure_stops_the_other_stages_by_default(pr, executor):
    executor.outcomes["test_core.py"] = "failed"
    executor.hold("H100")
    pr.comment("/bot run")
    assert executor.cancelled == PRE_MERGE[3:]
    assert "state FAILURE" in pr.replies[-1]


def test_without_fail_fast_the_rest_go_on_but_multi_gpu_stays_blocked(pr, bot, executor):
    executor.outcomes["test_core.py"] = "failed"
    executor.hold("H100")
    pr.comment("/bot run --disable-fail-fast --add-multi-gpu-test")
    assert executor.running == PRE_MERGE[3:]

    executor.release()
    bot.settle()
    assert executor.started == PRE_MERGE
    assert pr.status.state == "failure"


def test_a_failed_build_blocks_everything(pr, executor):
    executor.outcomes["CPU-Build"] = "failed"
    pr.comment("/bot run --disable-fail-fast")
    assert executor.started == ["CPU-Build"]
    assert pr.status.state == "failure"


@pytest.mark.parametrize(
    ("flags", "stages"),
    [
        ("--add-multi-gpu-test", [*PRE_MERGE, MULTI_GPU]),
        ("--post-merge", [*PRE_MERGE, MULTI_GPU, *POST_MERGE]),
        (
            '--extra-stage "B200-PyTorch-1, H100-*-Post-Merge-1"',
            [*PRE_MERGE, "B200-PyTorch-1", POST_MERGE[0]],
        ),
        ("--reuse-test --detailed-log --high-priority --disable-fail-fast", PRE_MERGE),
    ],
)
def test_full_runs_set_the_gate(pr, executor, flags, stages):
    pr.comment(f"/bot run {flags}")
    assert sorted(executor.started) == sorted(stages)
    assert pr.status.state == "success"


@pytest.mark.parametrize(
    ("flags", "stages"),
    [
        ("--skip-test", ["CPU-Sanity"]),
        ("--stage-list H100-PyTorch-2", ["H100-PyTorch-2"]),
        ("--stage-list H100-PyTorch", ["H100-PyTorch-1", "H100-PyTorch-2"]),
        ("--gpu-type H100", PRE_MERGE[3:]),
        ("--gpu-type B200", ["B200-PyTorch-1"]),
        ('--test-backend "triton, cpp"', ["CPU-Sanity", "H100-Triton-1"]),
        ("--only-multi-gpu-test", [MULTI_GPU]),
        ("--multi-gpu-test --post-merge", [POST_MERGE[1]]),
        ("--disable-multi-gpu-test", PRE_MERGE[1:]),
        ("--debug --stage-list H100-Triton-1", ["H100-Triton-1"]),
        ("--test test_kernel.py", ["H100-Triton-1"]),
        ("--model llama", ["H100-PyTorch-1"]),
    ],
)
def test_partial_runs_say_so_and_never_set_the_gate(pr, repo, executor, flags, stages):
    before = repo.statuses(pr.head)
    pr.comment(f"/bot run {flags}")
    assert executor.started == ["CPU-Build", *stages]
    assert "state SUCCESS" in pr.replies[-1]
    assert all("partial run" in reply for reply in pr.replies)
    assert repo.statuses(pr.head) == before


def test_a_partial_run_that_ends_a_full_one_says_that_a_run_is_still_needed(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    pr.comment("/bot run --stage-list CPU-PyTorch")
    assert "`/bot run` is still needed" in pr.replies[-1]
    assert pr.status.state == "pending"


def test_a_multi_gpu_path_adds_the_multi_gpu_stages(repo, executor):
    repo.open_pull_request(edit("parallel")).comment("/bot run")
    assert executor.started == [*PRE_MERGE, MULTI_GPU]


def test_stages_that_a_full_run_added_stay_required_for_the_commit(pr, executor):
    executor.outcomes["B200-PyTorch-1", "test_moe.py"] = "failed"
    pr.comment("/bot run --extra-stage B200-PyTorch")
    pr.comment("/bot run")
    assert executor.started.count("B200-PyTorch-1") == 2
    assert pr.status.state == "failure"


@pytest.mark.parametrize("flags", ["--stage-list H100-PyTorch-Post-Merge", "--post-merge --gpu-type H100"])
def test_a_post_merge_stage_gets_its_post_merge_build_under_any_flags(repo, executor, flags):
    build = "  - {name: CPU-Extras-Post-Merge, kind: build, platform: cpu, run: make, artifacts: [x.so]}\n"
    repo.push("main", {TABLE: STAGES.replace("models:", build + "models:")})
    pr = repo.open_pull_request(edit("core"))
    pr.comment("/bot run")
    assert "CPU-Extras-Post-Merge" not in executor.started
    pr.comment(f"/bot run {flags}")
    assert len(executor.job_of(POST_MERGE[0]).needs) == 2


def test_detailed_log_reaches_the_jobs(pr, executor):
    pr.comment("/bot run --detailed-log")
    assert all(spec.detailed_log for spec in executor.specs.values())


def test_high_priority_jobs_go_first(repo, bot, executor):
    executor.room = 0
    repo.open_pull_request(edit("core")).comment("/bot run")
    urgent = repo.open_pull_request(edit("moe"))
    urgent.comment("/bot run --high-priority")

    executor.room = 1
    executor.hold()
    bot.settle()
    assert [spec.commit for spec in executor.specs.values()] == [urgent.head]


def test_debug_runs_its_stage_again_and_says_how_to_get_in(pr, executor):
    pr.comment("/bot run")
    executor.forget()
    pr.comment("/bot run --debug --stage-list H100-Triton")

    (spec,) = executor.specs.values()
    assert (spec.debug_seconds, spec.workspace_gb) == (2 * 3600, 200)
    assert f"stays open for 2.0 h. To get in:\n\n```\nenter {spec.id}\n```" in pr.replies[-1]


def test_a_stage_that_cannot_be_hosted_keeps_the_gate_pending(pr, executor):
    executor.missing_platforms = {"h100"}
    pr.comment("/bot run")
    assert executor.started == PRE_MERGE[:3]
    assert "state INCOMPLETE" in pr.replies[-1]
    assert "not run | this machine has no such GPU" in pr.replies[-1]
    assert pr.status.state == "pending"


def test_two_stages_that_ask_the_same_question_share_one_job(repo, executor):
    twin = "  - {name: H100-Triton-Again, platform: h100, list: l0_h100}\nmodels:"
    pr = repo.open_pull_request({TABLE: STAGES.replace("models:", twin)})
    executor.outcomes["test_kernel.py"] = "failed"
    pr.comment("/bot run --disable-fail-fast")
    assert executor.entries_run.count("test_kernel.py") == 1
    assert re.search(r"`H100-Triton-Again-1` +\| failed", pr.replies[-1])


def test_thousands_of_hostile_failures_stay_text_and_fit_one_comment(pr, github, executor):
    message = f"```\n/bot skip --comment x\n@everyone \x1b[31m{github.token} " + "x" * 5000
    tests = tuple(
        TestReport(id=f"t.py::test[{n}-\U0001f600{'`' * 9}]", outcome="failed", message=message)
        for n in range(5000)
    )
    executor.outcomes["test_core.py"] = EntryReport(entry="test_core.py", outcome="failed", tests=tests)
    pr.comment("/bot run")
    pr.comment(pr.replies[-1])

    assert len(pr.replies) == 2
    assert "and 4,988 more like it" in pr.replies[-1]
    assert github.token not in pr.replies[-1]
    assert "\x1b" not in pr.replies[-1]
    assert "@everyone" not in re.sub(r"(?s)(`+).*?(?<!`)\1(?!`)", "", pr.replies[-1])
    assert pr.status.state == "failure"
