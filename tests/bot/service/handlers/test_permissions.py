"""Who is obeyed, and which commit of an outsider's runs."""

import sys

import pytest

from pipelines.executors.local import LocalExecutor
from tests.bot.project import FILES, STAGES, TABLE, edit


@pytest.fixture
def fork(repo, bot):
    bot.configure(run_outsiders=True)
    return repo.open_pull_request(edit("core"), author="outsider")


def commits_run(executor):
    return {spec.commit for spec in executor.for_verdicts}


def test_a_commenter_without_rights_is_told_so_once(repo, pr, bot, executor):
    repo.permissions["reader"] = "read"
    for command in ("run", "kill", "nonsense", "help"):
        pr.comment(f"/bot {command}", author="reader")
        bot.wait(minutes=1)
    (reply,) = pr.replies
    assert "`reader` has no write permission" in reply
    assert executor.started == []


def test_the_allow_list_stands_in_for_write_permission(pr, bot):
    bot.configure(allowed_users="Helper, other")
    pr.comment("/bot run", author="helper")
    assert pr.status.state == "success"


def test_the_bot_does_not_obey_itself(github, repo, pr):
    repo.permissions[github.bot_login] = "write"
    pr.comment("/bot run", author=github.bot_login)
    assert pr.replies == ["/bot run"]


def test_a_repository_that_is_not_listed_is_left_alone(github, bot):
    other = github.create_repository("org/other", FILES).open_pull_request(edit("core"))
    other.comment("/bot run")
    assert (other.replies, other.status, github.requests) == ([], None, [])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("override_users", 'skip --comment "x"'),
        ("override_users", "reuse-pipeline"),
        ("debug_users", "run --debug --stage-list CPU-PyTorch"),
        ("high_priority_users", "run --high-priority"),
        ("post_merge_users", "run --post-merge"),
        ("post_merge_users", 'run --extra-stage "H100-*"'),
        ("multi_gpu_users", "run --add-multi-gpu-test"),
    ],
)
def test_some_things_can_be_limited_to_fewer_people(repo, pr, bot, setting, words):
    repo.permissions["lead"] = "admin"
    bot.configure(**{setting: "lead"})
    pr.comment("/bot run")
    pr.comment(f"/bot {words}")
    assert f"STAGEBOT_{setting.upper()}" in pr.replies[-1]
    pr.comment(f"/bot {words}", author="lead")
    assert "state SUCCESS" in pr.replies[-1]


def test_the_right_to_override_can_differ_by_target_branch(repo, pr, bot):
    bot.configure(branches={"release/*": {"override_users": ["lead"]}})
    repo.push("release/1.0", {"README.md": "A release.\n"})
    backport = repo.open_pull_request(edit("moe"), base="release/1.0")
    for each in (pr, backport):
        each.comment('/bot skip --comment "trust me"')
    assert (pr.status.state, backport.status.state) == ("success", "pending")


@pytest.mark.parametrize("kind", ["local", "slurm"])
def test_an_outsiders_code_runs_as_the_bots_user_only_if_allowed(fork, bot, executor, kind):
    bot.configure(run_outsiders=False, executor=kind)
    fork.comment("/bot run")
    assert "STAGEBOT_RUN_OUTSIDERS" in fork.replies[-1]
    assert executor.started == []

    bot.configure(run_outsiders=True)
    fork.comment("/bot run")
    assert fork.status.state == "success"


@pytest.mark.parametrize("webhooks", ["in order", "reversed", "push lost"])
@pytest.mark.parametrize("words", ["run", 'skip --comment "x"'])
def test_an_outsiders_push_after_the_comment_is_not_trusted(
    github, fork, bot, clock, executor, webhooks, words
):
    reviewed = fork.head
    clock.advance(seconds=5)
    with bot.paused():
        github.hold_webhooks()
        fork.comment(f"/bot {words}")
        if webhooks != "reversed":
            github.release_webhooks()
            github.hold_webhooks()
        # In order, the clock's whole seconds cannot tell the two apart.
        clock.advance(seconds=0 if webhooks == "in order" else 1)
        fork.push(edit("core", "unreviewed"))
        github.drop_webhooks() if webhooks == "push lost" else github.release_webhooks(reverse=True)

    (reply,) = fork.replies
    assert f"--commit {reviewed}" in reply
    assert f"--commit {fork.head}" in reply
    assert (executor.started, fork.status.state) == ([], "pending")


def test_two_waiting_comments_do_not_vouch_for_a_push_after_both(github, fork, bot, executor):
    with bot.paused():
        fork.comment("/bot run")
        fork.comment("/bot run")
        github.hold_webhooks()
        fork.push(edit("core", "unreviewed"))
        github.drop_webhooks()
    assert executor.started == []


def test_going_back_to_an_older_head_after_the_comment_is_a_push_too(fork, bot, clock, executor):
    unreviewed = fork.head
    clock.advance(seconds=5)
    fork.push(edit("core", "harmless"))
    with bot.paused():
        fork.comment("/bot run")
        fork.force_push(unreviewed)
    assert executor.started == []


def test_commit_names_what_runs_and_gets_the_status(repo, fork, executor):
    reviewed = fork.head
    fork.push(edit("core", "unreviewed"))
    fork.comment(f"/bot run --commit {reviewed[:7].upper()}")
    assert commits_run(executor) == {reviewed}
    assert repo.statuses(reviewed)[-1].state == "success"
    assert fork.status.state == "pending"


def test_an_unseen_commit_of_an_outsider_must_be_named_in_full(github, fork, bot, executor):
    github.hold_webhooks()
    fork.push(edit("core", "new"))
    github.drop_webhooks()
    fork.comment(f"/bot run --commit {fork.head[:7]}")
    assert "in full" in fork.replies[-1]
    fork.comment(f"/bot run --commit {fork.head}")
    assert commits_run(executor) == {fork.head}


def test_another_pull_requests_commit_cannot_be_named(repo, pr, executor):
    other = repo.open_pull_request(edit("moe"))
    other.comment("/bot plan")
    pr.comment(f'/bot skip --comment "x" --commit {other.head}')
    assert "matches no single commit of this pull request" in pr.replies[-1]
    assert other.status.state == "pending"


def test_only_a_run_that_is_allowed_starts_an_interpreter_that_a_pull_request_names(
    repo, bot, executor, tmp_path, monkeypatch
):
    program, started = tmp_path / "program", tmp_path / "started"
    program.write_text(f"#!/bin/sh\ntouch '{started}'\nexec '{sys.executable}' \"$@\"\n")
    program.chmod(0o755)
    scripted, real = executor.support, LocalExecutor(tmp_path / "local").support
    monkeypatch.setattr(executor, "support", lambda stage: (real if stage.python else scripted)(stage))

    def adding(python):
        stage = f"  - {{name: CPU-Added, platform: cpu, list: l0_cpu, python: '{python}'}}\n"
        return {TABLE: STAGES.replace("models:", f"{stage}models:")}

    pr = repo.open_pull_request(adding(program), author="outsider")
    for command in ("plan", "run", "skip --comment why"):
        pr.comment(f"/bot {command}")
    assert "CPU-Added" in pr.replies[0]
    assert not started.exists()

    bot.configure(run_outsiders=True, sandbox=False)
    executor.hold()
    pr.comment("/bot run")
    started.unlink()
    pr.push(adding(program.rename(tmp_path / "another")))
    assert not started.exists()
