"""Three pull requests as they go on TensorRT-LLM, replayed with real pytest on the local executor."""

import pytest

from pipelines.executors.local import LocalExecutor
from tests.bot.project import BROKEN, H100_LIST, edit, listing
from tests.fakes.gpus import H100, FakeGpus


@pytest.fixture
def executor(tmp_path, monkeypatch):
    FakeGpus(tmp_path / "bin", monkeypatch).install(H100, H100)
    return LocalExecutor(tmp_path / "home")


def openings(pr):
    return [reply.splitlines()[0].partition(". Commit")[0] for reply in pr.replies]


def test_a_cherry_pick_to_a_release_branch_that_fails_twice(repo, bot):
    bot.configure(pipeline_name="/LLM/{branch}/L0_MergeRequest_PR")
    repo.push("release/1.1", {"README.md": "A release.\n"})
    pr = repo.open_pull_request({"lib/moe.py": BROKEN}, base="release/1.1")
    pr.comment("Let us not merge this before we agree that it is a fix and not a feature.", author="reviewer")
    pr.comment("/bot --help")
    assert "stagebot map" in pr.replies[0]

    for number in (1, 2):
        pr.comment("/bot run --disable-fail-fast")
        bot.finish()
        assert pr.replies[-1].splitlines()[:2] == [
            f"PR_Github #{number} [ run ] completed with state FAILURE. Commit: {pr.head[:7]}",
            f"/LLM/release-1.1/L0_MergeRequest_PR pipeline #{number} completed with status: 'FAILURE'",
        ]
        assert "test_moe.py::test_it" in pr.replies[-1]
        assert "AssertionError: it broke" in pr.replies[-1]
        assert pr.status.state == "failure"
    assert pr.replies[-1].count("| reused") == 5


def test_a_long_pull_request_with_aborted_runs_that_ends_in_reuse_pipeline(repo, bot):
    pr = repo.open_pull_request({"lib/llama.py": BROKEN})
    pr.comment("/bot run --disable-fail-fast")
    bot.finish()
    pr.push(edit("llama", "mended"))
    pr.comment("/bot run")
    bot.finish()
    assert pr.status.state == "success"

    repo.push("main", edit("moe"))
    pr.rebase()
    assert pr.status.state == "pending"
    with bot.paused():
        for _ in range(3):
            pr.comment("/bot run")
    bot.finish()

    pre_merge, post_merge = {"stage": "pre_merge"}, {"stage": "post_merge"}
    lists = listing(
        "l0_h100",
        (pre_merge | {"backend": "pytorch"}, ["test_llama.py", "test_moe.py"]),
        (pre_merge | {"backend": "triton"}, ["test_kernel.py"]),
        (post_merge, ["test_long.py", "test_llama.py"]),
    )
    pr.push({H100_LIST: lists})
    pr.comment('/bot reuse-pipeline --comment "The new entry runs after the merge; it passes on my machine"')

    run, triggered, completed = "PR_Github #{} [ run ] ", "triggered by Bot", "completed with state "
    assert openings(pr) == [
        run.format(1) + triggered,
        run.format(1) + completed + "FAILURE",
        run.format(2) + triggered,
        run.format(2) + completed + "SUCCESS",
        run.format(3) + triggered,
        run.format(4) + triggered,
        run.format(3) + completed + "ABORTED",
        run.format(5) + triggered,
        run.format(4) + completed + "ABORTED",
        run.format(5) + completed + "SUCCESS",
        "PR_Github #6 [ reuse-pipeline ] " + triggered,
        "PR_Github #6 [ reuse-pipeline ] " + completed + "SUCCESS",
    ]
    assert pr.replies[-1].splitlines()[1] == f"Reusing PR_Github #5 for commit {pr.head[:7]}"
    assert "Only vouched for" not in pr.replies[-1]
    assert pr.status.state == "success"


def test_a_run_without_fail_fast_reports_every_failure_in_the_pull_request(repo, bot):
    pr = repo.open_pull_request({"lib/llama.py": BROKEN, "lib/moe.py": "import missing_module\n"})
    pr.comment("/bot run --disable-fail-fast")
    bot.finish()

    start, end = pr.replies
    assert "[Link to invocation](" in start
    assert "completed with state FAILURE" in end
    for expected in ("test_llama.py::test_it", "it broke", "test_moe.py", "No module named 'missing_module'"):
        assert expected in end
    assert "aborted" not in end
