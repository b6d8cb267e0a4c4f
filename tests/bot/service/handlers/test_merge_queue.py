"""A merge group gets the required status, and spends GPUs only on what its pull requests affect together."""

from dataclasses import replace
from itertools import cycle

import pytest

from bot.service import loops
from bot.store.inbox import add_event
from bot.store.models import AdminCommand, Message, Override, Pipeline
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import BROKEN, FILES, H100_LIST, STAGES, TABLE, WAIVERS, edit, h100_list, listing
from tests.bot.service.real_outcomes import RENAMES, USES_OLD_NAME, judge_by_files
from tests.bot.service_harness import without_webhooks

SKIP = '/bot skip --comment "in a hurry"'


@pytest.fixture
def queue(repo, executor):
    judge_by_files(executor)
    return repo.add_merge_queue(app=True)


def green(repo, files, command="/bot run", **options):
    pr = repo.open_pull_request(files, **options)
    pr.comment(command)
    assert pr.status.state == "success", pr.replies[-1]
    return pr


def enqueue(executor, *pulls):
    executor.forget()
    for pr in pulls:
        pr.enqueue()


def states(queue):
    return [group.status and group.status.state for group in queue.groups]


def on_gpus(executor):
    """List the entries that were given to GPU jobs of any purpose."""
    return sorted(entry.text for spec in executor.specs.values() if spec.gpus for entry in spec.entries)


@pytest.mark.parametrize(("method", "source"), [("merge", "app"), ("squash", "token"), ("squash", "poll")])
def test_changes_to_different_tests_land_without_a_gpu(github, repo, bot, executor, method, source):
    queue = repo.add_merge_queue(method=method, app=source == "app")
    bot.poll()
    pulls = [green(repo, files) for files in (edit("llama"), edit("moe"), {"README.md": "More.\n"})]
    replies = [len(pr.replies) for pr in pulls]
    if source == "poll":
        github.deliver = lambda *_: None

    enqueue(executor, *pulls)
    bot.poll()
    assert states(queue) == ["success"] * 3
    bot.configure(post_merge_branches=(), audit_share=0)
    bot.poll()
    assert queue.advance() == pulls
    bot.poll()

    assert on_gpus(executor) == []
    assert [len(pr.replies) for pr in pulls] == replies
    assert repo.statuses(repo.tip(), "stagebot/post-merge")[-1].state == "success"


def test_a_new_test_in_a_queue_costs_no_comparison(repo, queue, executor):
    new = {"tests/test_new.py": FILES["tests/test_core.py"]}
    first = green(repo, new | {H100_LIST: h100_list("test_llama.py", "test_moe.py", "test_new.py")})
    enqueue(executor, first, green(repo, {"README.md": "More.\n"}))
    assert (states(queue), on_gpus(executor)) == (["success"] * 2, [])


def three_with_a_failure_in_the_middle(repo):
    changes = ({"lib/core.py": RENAMES}, {"lib/moe.py": USES_OLD_NAME}, edit("llama"))
    return [green(repo, files) for files in changes]


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_queue_of_three_with_a_failure_in_the_middle(repo, bot, executor, method):
    judge_by_files(executor)
    queue = repo.add_merge_queue(method=method, app=True)
    first, second, third = three_with_a_failure_in_the_middle(repo)
    executor.hold("CPU-Build")
    enqueue(executor, first, second, third)
    executor.release()
    bot.settle()

    assert states(queue) == ["success", "failure", "failure"]
    assert executor.entries_run.count("test_moe.py") == 1
    assert [trial.commit for trial in executor.trials_on_base] == [first.group.commit]
    assert "failed in the merge queue" in second.replies[-1]
    assert "`this_change`" in second.replies[-1] and "test_moe.py::test_it" in second.replies[-1]
    assert "may clash with the changes ahead in the queue (#1)" in second.replies[-1]
    assert "From a change ahead in the queue, #2: `test_moe.py::test_it`" in third.replies[-1]

    executor.forget()
    assert queue.advance() == [first]
    # The second's code ran in the destroyed group's jobs, so their results are not taken.
    assert on_gpus(executor) == ["test_llama.py"]
    assert (second.dequeued_for, queue.advance()) == ("CI_FAILURE", [third])


def test_a_failure_of_the_base_is_not_put_down_to_a_change_ahead(repo, queue, executor):
    first, second = green(repo, edit("llama")), green(repo, edit("core"))
    repo.push("main", {"lib/moe.py": BROKEN})
    enqueue(executor, first, second)
    assert states(queue) == ["failure"] * 2
    assert "`fails_on_base`" in first.replies[-1]
    assert "Failing without this pull request too, on `main` with #1" in second.replies[-1]


def test_a_group_whose_event_comes_first_lets_those_ahead_go_first(github, repo, queue, executor):
    first, second = green(repo, edit("core")), green(repo, edit("moe"))
    executor.forget()
    without_webhooks(github, first.enqueue)
    second.enqueue()
    assert (states(queue), on_gpus(executor)) == (["success"] * 2, ["test_moe.py"])


@pytest.mark.parametrize("gap", [False, True])
def test_a_rebuilt_group_adopts_the_running_jobs(github, repo, queue, bot, executor, gap):
    pr = green(repo, edit("llama"))
    repo.push("main", edit("core"))
    executor.hold("H100")
    enqueue(executor, pr)

    if gap:
        queue._destroy(pr.group, "invalidated")
        repo.push("main", edit("moe"))
        bot.wait(seconds=10)
        pr.enqueue()
    else:
        repo.push("main", edit("moe"))
    bot.wait(minutes=1)
    assert len(executor.cancelled) == 1
    executor.release()
    bot.settle()

    runs = [executor.entries_run.count(f"test_{name}.py") for name in ("llama", "kernel", "moe")]
    assert (runs, states(queue)) == ([1, 1, 2], ["success"])


@pytest.mark.parametrize("app", [True, False])
def test_a_destroyed_groups_jobs_stop(repo, bot, executor, app):
    repo.add_merge_queue(app=app)
    pr = green(repo, edit("llama"))
    repo.push("main", edit("core"))
    executor.hold("H100")
    enqueue(executor, pr)
    group, replies = pr.group, len(pr.replies)

    pr.dequeue()
    # Only an App is told that no other group will follow.
    assert len(executor.running) == (0 if app else 3)
    bot.wait(seconds=15)

    assert (executor.running, len(executor.cancelled)) == ([], 3)
    assert (group.status.state, len(pr.replies)) == ("pending", replies)


def test_a_destroyed_group_stays_stopped_while_its_branch_is_still_listed(github, repo, queue, bot, executor):
    pr = green(repo, edit("llama"))
    repo.push("main", edit("core"))
    executor.hold("H100")
    enqueue(executor, pr)

    queue._announce(pr.group, "destroyed", reason="dequeued")
    repo.push("elsewhere", {})
    bot.poll()

    assert (executor.running, len(executor.cancelled)) == ([], 3)


def test_a_destroyed_groups_results_serve_only_groups_with_all_its_pull_requests(repo, queue, bot, executor):
    first, second = green(repo, {"README.md": "More.\n"}), green(repo, edit("llama"))
    repo.push("main", edit("core"))
    enqueue(executor, first, second)
    second.dequeue()
    enqueue(executor, second)
    assert executor.specs == {}

    first.dequeue()
    assert executor.entries_run.count("test_llama.py") == 1
    second.dequeue()
    bot.configure(post_merge_branches=(), audit_share=0)
    executor.forget()
    repo.push("main", {"README.md": "Again.\n"})
    assert "test_kernel.py" in executor.entries_run


def test_a_group_outlives_the_failure_of_one_whose_jobs_it_shares(repo, bot, executor):
    queue = repo.add_merge_queue(strategy="HEADGREEN", app=True)
    first, second = green(repo, edit("llama")), green(repo, edit("moe"))
    repo.push("main", edit("core"))
    executor.hold("CPU-Build")
    enqueue(executor, first, second)
    executor.outcomes["CPU-Build"] = lambda spec, _: (
        "failed" if spec.commit == first.group.commit else "passed"
    )

    executor.release()
    bot.settle()

    assert states(queue) == ["failure", "success"]
    assert {spec.commit for spec in executor.for_verdicts if spec.gpus} == {second.group.commit}


def test_a_shared_job_that_is_lost_is_retried_once_for_all(repo, queue, bot, executor):
    first, second = green(repo, edit("llama")), green(repo, {"README.md": "More.\n"})
    repo.push("main", edit("core"))
    executor.hold("H100-Triton")
    enqueue(executor, first, second)
    executor.lose("H100-Triton-1")
    executor.release()
    bot.settle()
    assert (states(queue), executor.entries_run.count("test_kernel.py")) == (["success"] * 2, 2)


def test_the_parent_of_a_group_is_tried_with_the_stage_edits_ahead(repo, queue, executor):
    table = STAGES.replace("{name: H100-PyTorch,", "{name: H100-PyTorch, setup: make,")
    first = green(repo, {TABLE: table, "lib/core.py": RENAMES})
    enqueue(executor, first, green(repo, {"lib/moe.py": USES_OLD_NAME}))
    assert {(spec.commit, spec.setup) for spec in executor.on_base if spec.gpus} == {
        (first.group.commit, "make")
    }


def test_groups_go_ahead_of_ordinary_runs(repo, queue, bot, executor):
    pr = green(repo, edit("llama"))
    repo.push("main", edit("core"))
    executor.room = 0
    repo.open_pull_request(edit("moe")).comment("/bot run")
    enqueue(executor, pr)
    executor.room = 1
    bot.settle()
    assert executor.for_verdicts[0].commit == pr.group.commit


def test_an_override_carries_over_for_what_it_covered_and_no_more(repo, queue, bot, executor):
    pr = green(repo, edit("core"))
    pr.push({"lib/llama.py": BROKEN})
    pr.comment(SKIP)
    enqueue(executor, pr)
    assert (states(queue), executor.specs) == (["success"], {})
    assert "3 entries overridden" in pr.group.status.description
    carried = bot.rows(Override)[-1]
    assert (carried.commit, carried.who, carried.reason) == (pr.group.commit, "maintainer", "in a hurry")

    repo.push("main", edit("moe"))
    assert (states(queue), executor.entries_run) == (["success"], ["CPU-Build", "test_moe.py"])
    repo.push("main", {"lib/moe.py": BROKEN})
    assert states(queue) == ["failure"]


def test_an_override_ahead_excuses_only_what_those_behind_leave_alone(repo, queue, bot, executor):
    harmless, other = green(repo, edit("moe")), green(repo, edit("core"))
    skipped = green(repo, {"lib/llama.py": BROKEN}, SKIP)
    enqueue(executor, skipped, harmless, other)
    assert states(queue) == ["success", "success", "failure"]
    assert "Failing without this pull request too" in other.replies[-1]

    assert queue.advance() == [skipped, harmless]
    assert "ran what PR_Github #3 left unproven" in skipped.replies[-1]


def test_an_override_ahead_does_not_rely_on_a_record_from_before_it(repo, queue, executor):
    executor.inputs["test_llama.py"] = {"imported": ("lib/llama.py",)}
    repo.push("main", {"README.md": "More.\n"})
    behind = green(repo, edit("core"))
    skipped = green(repo, {"tests/test_llama.py": "from lib import core\n"}, SKIP)
    enqueue(executor, skipped, behind)
    assert "test_llama.py" in executor.entries_run


def test_a_skip_lets_the_fix_of_a_broken_table_through(repo, queue, executor):
    waiting = green(repo, edit("moe"), SKIP)
    repo.push("main", {TABLE: "stages: [\n"})
    enqueue(executor, waiting)
    assert (states(queue), "fixed on the base branch first" in waiting.replies[-1]) == (["failure"], True)
    waiting.dequeue()

    enqueue(executor, green(repo, {TABLE: STAGES}, SKIP))
    assert states(queue) == ["success"]


def test_coverage_that_a_pull_request_gave_up_is_not_asked_about_again(repo, queue, executor):
    skips = FILES["tests/test_moe.py"] + "# Skips.\n"
    table = STAGES.replace("{name: H100-Triton,", "{name: H100-Triton, setup: make,")
    first = green(repo, {WAIVERS: "test_core.py SKIP (bug 1)\n", TABLE: table})
    executor.outcomes["test_moe.py"] = "skipped"
    second = green(repo, {"tests/test_moe.py": skips})
    second.push({"README.md": "More.\n"})
    second.comment("/bot reuse-pipeline")

    enqueue(executor, first, second)

    assert states(queue) == ["success"] * 2


def test_tests_that_vanish_only_in_the_group_fail_it(repo, queue, executor):
    first, second = green(repo, edit("core")), green(repo, edit("moe"))
    enqueue(executor, first)
    other = (TestReport(id="test_moe.py::test_other", outcome="passed"),)
    executor.outcomes["test_moe.py"] = EntryReport(entry="test_moe.py", outcome="passed", tests=other)
    enqueue(executor, second)
    assert states(queue) == ["success", "failure"]
    assert "no override on its pull requests covers: `test_moe.py::test_it`" in second.replies[-1]


@pytest.mark.parametrize("allowed", [True, False])
def test_groups_obey_run_outsiders(repo, queue, bot, executor, allowed):
    bot.configure(run_outsiders=allowed)
    outsiders, own = green(repo, edit("llama"), SKIP, author="stranger"), green(repo, edit("core"))
    enqueue(executor, outsiders, own)

    assert states(queue) == ["success", "success" if allowed else "failure"]
    assert (bool(executor.specs), "STAGEBOT_RUN_OUTSIDERS" in own.replies[-1]) == (allowed, not allowed)


@pytest.mark.parametrize("trouble", ["no machine", "killed", "a bad list"])
def test_a_group_that_cannot_pass_fails_rather_than_stall_the_queue(repo, queue, bot, executor, trouble):
    pr = green(repo, edit("llama"))
    bad_list = {H100_LIST: listing("l0_h100") + "- tests: [\n"}
    repo.push("main", bad_list if trouble == "a bad list" else edit("core"))
    executor.missing_platforms = {"h100"} if trouble == "no machine" else set()
    executor.hold("H100")
    enqueue(executor, pr)
    if trouble == "killed":
        with bot.context.database.write() as session:
            kill = AdminCommand(action="kill", pipeline=2, who="on-call")
            add_event(session, session.get_one(Pipeline, 2).change, kill, key="kill", now=bot.clock())
        bot.settle()

    said = {"no machine": "could not run", "killed": "`on-call` stopped it", "a bad list": H100_LIST}[trouble]
    assert (states(queue), executor.running, said in pr.replies[-1]) == (["failure"], [], True)


class Killed(BaseException):
    """Ends a step as SIGKILL would: nothing catches it."""


def test_a_restart_at_each_step_changes_nothing(repo, queue, bot, executor):
    first, second, third = three_with_a_failure_in_the_middle(repo)
    bot.configure(post_merge_branches=(), audit_share=0)
    # Sending a message takes two transactions, so some lives must be longer than one.
    lives, lived = cycle([1, 1, 2, 3, 1, 4]), []

    def live(transactions):
        left = iter(range(transactions))

        def fence(_session):
            if next(left, None) is None:
                raise Killed

        context = replace(bot.context, database=bot.context.database.fenced(fence))
        while loops.step(context):
            pass

    def settle():
        while True:
            lived.append(next(lives))
            try:
                live(lived[-1])
            except Killed:
                bot.restart()
                continue
            if not any(message.due_at for message in bot.rows(Message)):
                return
            bot.clock.advance(minutes=1)

    def step(action):
        with bot.paused(settle=False):
            result = action()
        settle()
        return result

    step(lambda: enqueue(executor, first, second, third))
    assert states(queue) == ["success", "failure", "failure"]
    assert (step(queue.advance), step(queue.advance)) == ([first], [third])

    assert len(lived) > 30
    assert [executor.entries_run.count(f"test_{name}.py") for name in ("moe", "llama", "core")] == [1, 2, 0]
    assert [sum("in the merge queue" in reply for reply in pr.replies) for pr in (first, second, third)] == [
        0,
        1,
        1,
    ]
    assert repo.statuses(repo.tip(), "stagebot/post-merge")[-1].state == "success"
