"""What a merge queue takes from the base and hands to it, and what a group inherits from those ahead."""

import pytest

from bot.store.inbox import add_event
from bot.store.models import AdminCommand, Pipeline
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import BROKEN, FILES, H100_LIST, edit, h100_list
from tests.bot.service.handlers.test_merge_queue import enqueue, green, on_gpus, states
from tests.bot.service.real_outcomes import judge_by_files

DOCS = {"README.md": "More.\n"}
NEW_TEST = {
    "tests/test_new.py": FILES["tests/test_core.py"],
    H100_LIST: h100_list("test_llama.py", "test_moe.py", "test_new.py"),
}


@pytest.fixture(autouse=True)
def post_merge(bot, executor):
    judge_by_files(executor)
    bot.configure(post_merge_branches=(), audit_share=0)


def after_merge(repo):
    return repo.statuses(repo.tip(), "stagebot/post-merge")[-1].state


@pytest.mark.parametrize("queued", [False, True])
def test_a_new_test_does_not_run_again_once_it_has_landed(repo, executor, queued):
    waiting, pr = green(repo, edit("llama")), green(repo, NEW_TEST)
    executor.forget()
    if queued:
        queue = repo.add_merge_queue(app=True)
        pr.enqueue()
        queue.advance()
        waiting.enqueue()
        assert states(queue) == ["success"]
    else:
        pr.merge()
    assert (after_merge(repo), on_gpus(executor)) == ("success", [])

    repo.push("main", edit("core"))
    assert "test_new.py" in on_gpus(executor)


@pytest.mark.parametrize("held", ["CPU-Build", "H100"])
@pytest.mark.parametrize(("core", "state"), [(edit("core"), "success"), ({"lib/moe.py": BROKEN}, "failure")])
def test_a_group_shares_the_post_merge_jobs(repo, bot, executor, held, core, state):
    queue, pr = repo.add_merge_queue(app=True), green(repo, DOCS)
    executor.forget()
    executor.hold(held)
    repo.push("main", core)
    pr.enqueue()
    executor.release()
    bot.settle()

    assert (states(queue), after_merge(repo)) == ([state], state)
    assert on_gpus(executor) == ["test_kernel.py", "test_llama.py", "test_moe.py"]
    assert ("`fails_on_base`" in pr.replies[-1]) == (state == "failure")


@pytest.mark.parametrize("held", ["CPU-Build", "H100"])
@pytest.mark.parametrize("stopped", ["group", "post-merge"])
def test_a_group_and_a_post_merge_pipeline_outlive_each_other(repo, bot, executor, held, stopped):
    queue, pr = repo.add_merge_queue(app=True), green(repo, DOCS)
    executor.forget()
    executor.hold(held)
    repo.push("main", edit("core"))
    pr.enqueue()
    if stopped == "group":
        pr.dequeue()
    else:
        with bot.context.database.write() as session:
            kill = AdminCommand(action="kill", pipeline=2, who="on-call")
            add_event(session, session.get_one(Pipeline, 2).change, kill, key="kill", now=bot.clock())
        bot.settle()
    executor.release()
    bot.settle()

    assert ([after_merge(repo)] if stopped == "group" else states(queue)) == ["success"]
    assert on_gpus(executor) == ["test_kernel.py", "test_llama.py", "test_moe.py"]


def test_tests_that_vanish_in_a_group_ahead_do_not_land_with_one_behind(repo, bot, executor):
    queue = repo.add_merge_queue(strategy="HEADGREEN", app=True)
    first, second = green(repo, edit("moe")), green(repo, DOCS)
    repo.push("main", edit("core"))
    other = (TestReport(id="test_moe.py::test_other", outcome="passed"),)
    executor.outcomes["test_moe.py"] = EntryReport(entry="test_moe.py", outcome="passed", tests=other)

    enqueue(executor, first, second)

    assert states(queue) == ["failure", "failure"]
    assert "#1, ahead in the queue, left unproven: `test_moe.py::test_it`" in second.replies[-1]
    assert (queue.advance(), queue.advance()) == ([], [second])


def test_a_stage_that_only_a_group_ahead_needs_must_pass_there(repo, bot, executor):
    queue = repo.add_merge_queue(strategy="HEADGREEN", app=True)
    first, second = green(repo, edit("llama"), "/bot run --add-multi-gpu-test"), green(repo, DOCS)
    repo.push("main", edit("core"))
    executor.outcomes["test_parallel.py"] = "failed"
    executor.hold("DGX")

    enqueue(executor, first, second)
    assert states(queue) == ["pending", "pending"]
    executor.release()
    bot.settle()

    assert states(queue) == ["failure", "failure"]
    assert "left unproven: `DGX_H100-2_GPUs-PyTorch`" in second.replies[-1]
