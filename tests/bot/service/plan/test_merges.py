"""A run tests the head merged into the base, and what it proved goes to the base with the merge."""

import pytest

from bot.store.models import Pipeline
from pipelines.git import Git
from tests.bot.project import BROKEN, H100_LIST, POST_MERGE, PRE_MERGE, WAIVERS, edit, h100_list
from tests.bot.service.real_outcomes import RENAMES, USES_OLD_NAME, judge_by_files
from tests.bot.service_harness import without_webhooks


@pytest.fixture(autouse=True)
def _real_outcomes(executor):
    judge_by_files(executor)


def bases(bot):
    return [pipeline.notes.merged_into for pipeline in bot.rows(Pipeline) if pipeline.command == "run"]


def test_two_changes_that_work_alone_are_red_together(repo, bot, executor):
    pr = repo.open_pull_request({"lib/moe.py": USES_OLD_NAME})
    pr.comment("/bot run")
    tip = repo.push("main", {"lib/core.py": RENAMES})
    assert pr.status.state == "success"

    pr.comment("/bot run")

    job, trial = executor.job_of("H100-Triton-1"), executor.trials_on_base[-1]
    assert job.merge_parents == (tip, pr.head) and job.trusted_commit == tip
    assert Git(bot.context.host.fetch("org/project", branch="main").path).merge(tip, pr.head) == job.commit
    assert (trial.commit, trial.merge_parents) == (tip, ())
    assert (pr.status.state, pr.status.description[-20:]) == ("failure", f"(on main at {tip[:7]})")
    assert f"{pr.head[:7]} is merged into `main` at {tip[:7]}" in pr.replies[-1]
    assert "`this_change`" in pr.replies[-1]


def test_a_head_that_holds_the_tip_is_tested_as_it_is(repo, pr, executor):
    pr.comment("/bot run")
    assert {(job.commit, job.merge_parents) for job in executor.for_verdicts} == {(pr.head, ())}
    assert repo.tip()[:7] in pr.status.description


@pytest.mark.parametrize("command", ["run", "plan", 'skip --comment "x"'])
def test_a_conflict_is_answered_with_its_files(repo, executor, command):
    pr = repo.open_pull_request(edit("core") | edit("moe") | edit("llama"))
    repo.push("main", edit("core", "otherwise") | {"lib/moe.py": None})
    pr.comment(f"/bot {command}")
    assert "conflicts with `main`" in pr.replies[-1]
    assert "```\nlib/core.py\nlib/moe.py\n```" in pr.replies[-1]
    assert (executor.specs, pr.status.state) == ({}, "pending")


def test_lists_and_waivers_come_from_the_merge(repo, executor):
    repo.push("main", {WAIVERS: "test_moe.py SKIP (bug 1)\n"})
    pr = repo.open_pull_request(edit("core"))
    repo.push("main", {WAIVERS: "", H100_LIST: h100_list("test_long.py", "test_moe.py")})
    pr.comment("/bot run")
    assert set(executor.entries_run) >= {"test_long.py", "test_moe.py"}
    assert "test_llama.py" not in executor.entries_run


def test_a_base_that_moves_during_a_run_costs_nothing(repo, pr, bot, executor):
    start = repo.tip()
    executor.hold("H100")
    pr.comment("/bot run")
    repo.push("main", edit("moe"))
    pr.comment("/bot run")
    executor.release()
    bot.settle()

    assert (executor.started, executor.cancelled, bases(bot)) == (PRE_MERGE, [], [start, start])
    assert (pr.status.state, start[:7] in pr.status.description) == ("success", True)
    assert "pipeline 1 is unfinished" in pr.replies[-1]

    pr.comment("/bot run")
    assert bases(bot)[-1] == repo.tip()


@pytest.mark.parametrize(
    ("hours", "flags", "settings", "kept"),
    [
        (23, "", {}, True),
        (24, "", {}, False),
        (0, "--disable-reuse-test", {}, False),
        (0, "", {"require_current": True}, False),
    ],
)
def test_the_rerun_of_a_red_run_keeps_its_base(repo, bot, executor, hours, flags, settings, kept):
    bot.configure(**settings)
    start, pr = repo.tip(), repo.open_pull_request({"lib/moe.py": BROKEN})
    pr.comment("/bot run --disable-fail-fast")
    # Neither a rerun nor a partial run that passes restarts the 24 hours.
    bot.wait(hours=hours / 2)
    pr.comment("/bot run")
    pr.comment("/bot run --test test_core.py")
    tip = repo.push("main", edit("core"))
    bot.wait(hours=hours / 2)
    executor.forget()

    pr.comment(f"/bot run --disable-fail-fast {flags}")

    assert bases(bot)[-1] == (start if kept else tip)
    assert (executor.entries_run == ["test_moe.py"]) == kept


def test_a_fix_on_the_base_arrives_without_a_rebase(repo, executor):
    repo.push("main", {"lib/moe.py": BROKEN})
    pr = repo.open_pull_request(edit("llama"))
    pr.comment("/bot run --disable-fail-fast")
    assert "`fails_on_base`" in pr.replies[-1]
    repo.push("main", edit("moe", "mended"))
    executor.forget()

    pr.comment("/bot run")

    assert (pr.status.state, "test_llama.py" in executor.entries_run) == ("success", False)


def test_a_waiver_at_the_tip_applies_to_a_kept_base(repo, bot, executor):
    start, pr = repo.tip(), repo.open_pull_request({"lib/moe.py": BROKEN})
    pr.comment("/bot run --disable-fail-fast")
    repo.push("main", edit("core") | {WAIVERS: "test_moe.py SKIP (bug 1)\n"})
    executor.forget()

    pr.comment("/bot run")

    assert (pr.status.state, bases(bot)[-1], executor.started) == ("success", start, [])


def test_a_base_that_was_force_pushed_away_is_not_kept(repo, bot):
    start = repo.tip()
    pr = repo.open_pull_request({"lib/moe.py": BROKEN})
    repo.push("main", edit("llama"))
    pr.comment("/bot run")
    repo.force_push("main", start)
    pr.comment("/bot run")
    assert bases(bot)[-1] == start


@pytest.mark.parametrize("webhook", [True, False])
def test_require_current_withdraws_green_when_a_move_voids_a_result(github, repo, bot, executor, webhook):
    def push(files):
        if webhook:
            repo.push("main", files)
        else:
            without_webhooks(github, lambda: repo.push("main", files))
            bot.poll()

    bot.configure(require_current=True)
    pr, skipped = repo.open_pull_request(edit("llama")), repo.open_pull_request({"x": "1"})
    bot.poll()
    pr.comment("/bot run")
    skipped.comment('/bot skip --comment "x"')
    push({"README.md": "Newer.\n"})
    assert pr.status.state == "success"

    push(edit("moe"))
    assert (pr.status.state, "the base has moved" in pr.status.description) == ("pending", True)
    assert skipped.status.state == "success"
    executor.forget()
    pr.comment("/bot run")
    assert (pr.status.state, executor.entries_run[2:]) == ("success", ["test_moe.py"])

    push(edit("llama", "in conflict"))
    assert pr.status.state == "pending"


def test_require_current_holds_a_run_whose_base_moved_meanwhile(repo, pr, bot, executor):
    bot.configure(require_current=True)
    executor.hold("H100")
    pr.comment("/bot run")
    repo.push("main", edit("moe"))
    executor.release()
    bot.settle()
    assert "success" not in {status.state for status in repo.statuses(pr.head)}


def test_a_stack_is_held_to_the_policy_and_the_table_of_the_branch_that_it_lands_on(repo, bot, executor):
    bot.configure(branches={"main": {"override_users": ["lead"]}})
    lower = repo.open_pull_request({WAIVERS: "test_moe.py SKIP (bug 1)\n"})
    upper = repo.open_pull_request(edit("llama"), base=lower.branch)
    upper.comment('/bot skip --comment "x"')
    assert upper.status.state == "success"

    upper.stack_on("main")
    assert upper.status.state == "pending"
    upper.comment('/bot skip --comment "x"')
    assert "may not use overrides" in upper.replies[-1]
    upper.comment("/bot run")
    assert (upper.status.state, "Waivers added" in upper.replies[-1]) == ("pending", True)


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize(
    ("setting", "stages"), [((), []), ("main", [*POST_MERGE, "DGX_H100-2_GPUs-PyTorch-1"])]
)
def test_post_merge_costs_only_its_own_stages(github, repo, bot, executor, squash, setting, stages):
    pr = repo.open_pull_request(edit("core"))
    repo.push("main", edit("moe"))
    pr.comment("/bot run")
    bot.configure(post_merge_branches=setting)
    executor.forget()

    # The pull request's own webhook is late.
    deliver = github.deliver
    github.deliver = lambda headers, body: headers["X-GitHub-Event"] == "push" and deliver(headers, body)
    tip = pr.merge(squash=squash)

    assert sorted(executor.started) == sorted(stages)
    assert repo.statuses(tip, "stagebot/post-merge")[-1].state == "success"


def test_only_the_head_that_was_merged_vouches_for_the_base(repo, bot, executor):
    closed, pr = repo.open_pull_request(edit("core")), repo.open_pull_request(edit("core"))
    closed.comment("/bot run")
    closed.close()
    pr.comment("/bot run")
    pr.push(edit("moe"))
    pr.comment("/bot run")
    bot.configure(post_merge_branches=())
    executor.forget()

    pr.merge()

    assert sorted(executor.entries_run) == ["test_core.py", "test_kernel.py", "test_llama.py"]


@pytest.mark.parametrize(("setting", "tested"), [((), ["main"]), ("None", []), ("release/*", ["release/1"])])
def test_only_the_default_branch_is_tested_unless_the_setting_says_otherwise(repo, bot, setting, tested):
    bot.configure(post_merge_branches=setting)
    for branch in ("main", "release/1", "topic"):
        repo.push(branch, edit("core", branch))
    assert [pipeline.base_branch for pipeline in bot.rows(Pipeline)] == tested


def test_a_default_branch_without_a_stage_table_is_left_alone(repo, bot):
    bot.configure(post_merge_branches=())
    tip = repo.push("main", {"test_lists/stages.yml": None})
    assert (repo.commit_comments(tip), repo.all_statuses) == ([], [])
