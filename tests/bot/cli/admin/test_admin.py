import json
import sys
from dataclasses import replace

import pytest
from rich.text import Text

from bot.cli.admin import command as admin_command
from bot.cli.main import main
from bot.store.changes import ensure_change
from bot.store.models import Message, Override, Pipeline
from tests.bot.cli.checkout import Checkout
from tests.bot.project import FILES, PRE_MERGE, edit


@pytest.fixture
def admin(bot, monkeypatch, capsys):
    """Run `stagebot admin` on the service's database and clock, and return all that it printed."""
    monkeypatch.setattr(admin_command, "open_store_context", lambda: replace(bot.context))

    def give(*words, status=0):
        capsys.readouterr()
        try:
            assert main(["admin", *words]) == status
        except SystemExit as stop:
            assert stop.code == status
        bot.settle()
        return "".join(capsys.readouterr())

    return give


def test_the_queue_lists_jobs_in_their_turn(repo, pr, bot, executor, admin):
    bot.configure(platform_limits={"cpu": 1})
    executor.hold()
    pr.comment("/bot run")
    repo.open_pull_request(edit("moe")).comment("/bot run")
    repo.open_pull_request(edit("llama")).comment("/bot run --high-priority")

    jobs = json.loads(admin("queue", "--json"))["jobs"]
    assert [(job["change"], job["state"]) for job in jobs[:4]] == [
        ("org/project#1", "submitted"),
        ("org/project#3", "ready"),
        ("org/project#2", "ready"),
        ("org/project#1", "blocked"),
    ]
    assert f"Jobs: {3 * len(PRE_MERGE)}." in admin("queue")


def test_a_terminal_gets_the_queue_rendered_to_fit(pr, executor, admin, monkeypatch):
    executor.hold()
    pr.comment("/bot run")
    assert "| CPU-Build " in admin("queue")

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for columns, expected in (("200", "  CPU-Build  "), ("80", "stage: CPU-Build")):
        monkeypatch.setenv("COLUMNS", columns)
        shown = Text.from_ansi(admin("queue")).plain
        assert expected in shown and "|" not in shown
    assert json.loads(admin("queue", "--json"))["jobs"]


def test_a_terminal_leaves_no_message_to_send(tmp_path):
    checkout = Checkout(tmp_path, FILES)
    checkout.branch("work", edit("core"))
    assert checkout.json("status", status=1)["gate"] == "pending"
    assert checkout.json("admin", "queue", status=0)["messages"] == 0


def test_pruning_drops_what_an_older_release_left_due_for_a_checkout(bot, admin):
    with bot.context.database.write() as session:
        for repository in ("/checkout/.git", "org/other"):
            change = ensure_change(session, repository, "branch", "main")
            session.add(Message(key=repository, change_id=change.id, marker="", due_at=bot.clock()))
    admin("prune")
    assert [message.key for message in bot.rows(Message)] == ["org/other"]


def test_kill_and_rerun_say_who_did_it_and_keep_the_command_and_its_commit(pr, bot, executor, admin):
    executor.hold("H100")
    pr.comment('/bot run --stage-list "H100-Triton"')
    tested = pr.head
    admin("kill", "1", "--by", "on-call")
    assert executor.running == []
    assert "ABORTED" in pr.replies[-1]
    assert "on-call" in pr.replies[-1]
    assert "already ended" in admin("kill", "1", status=2)

    pr.push(edit("core", "later"))
    admin("rerun", "1", "--by", "on-call")
    assert "pipeline 2 is running" in admin("rerun", "1", status=2)
    admin("rerun", "#2", "--by", "on-call")
    assert (executor.running, executor.job_of("H100-Triton-1").commit) == (["H100-Triton-1"], tested)
    assert "`on-call`, on CI duty, had PR_Github #2 run again, as PR_Github #3" in pr.replies[-1]


def test_a_kill_that_comes_too_late_spares_the_next_pipeline(pr, bot, executor, admin):
    executor.hold()
    pr.comment("/bot run")
    with bot.paused(settle=False):
        pr.comment("/bot run")
    admin("kill", "1")
    assert [pipeline.state for pipeline in sorted(bot.rows(Pipeline), key=lambda p: p.id)] == [
        "aborted",
        "running",
    ]


def test_a_post_merge_pipeline_can_be_killed_and_run_again(repo, bot, executor, admin):
    bot.configure(post_merge_branches="main")
    executor.hold()
    tip = repo.push("main", edit("core"))
    admin("kill", "1")
    executor.release()
    admin("rerun", "1")
    assert repo.statuses(tip, "stagebot/post-merge")[-1].state == "success"


def test_new_jobs_stay_off_an_excluded_node_and_retries_off_the_failed_one_too(pr, bot, executor, admin):
    assert "check the spelling" in admin("exclude", "node-7", "--comment", "ECC errors")
    assert "ECC errors" in admin("queue")
    executor.hold()
    pr.comment("/bot run")
    executor.end("CPU-Build", (), complete=False, error="the clone failed", infrastructure=True)
    bot.settle()
    retry = executor.job_of("CPU-Build")
    assert (retry.excluded_nodes, retry.avoid_nodes) == (("node-7",), ("node-1",))

    assert "did you mean node-7?" in admin("include", "node7", status=2)
    admin("include", "node-7")
    executor.release()
    bot.settle()
    assert executor.job_of("CPU-Sanity").excluded_nodes == ()


def test_a_pause_frees_waiting_pipelines_shows_in_verdicts_and_expires(pr, bot, executor, admin):
    executor.hold()
    pr.comment("/bot run")
    assert "did you mean h100?" in admin("pause", "H100", "--hours", "2", "--comment", "x", status=2)
    admin("pause", "h100", "--hours", "2", "--comment", "the rack is down", "--by", "on-call")
    executor.release()
    bot.settle()
    assert (pr.status.state, executor.started) == ("success", PRE_MERGE[:3])
    assert all(words in pr.replies[-1] for words in ("on-call", "the rack is down"))
    assert [(override.kind, override.who) for override in bot.rows(Override)] == [("pause", "on-call")]

    bot.wait(hours=2)
    assert "is not paused" in admin("resume", "h100", status=2)
    admin("pause", "h100", "--hours", "2", "--comment", "again")
    admin("resume", "h100")
    pr.comment("/bot run")
    assert executor.started == PRE_MERGE


def test_wrong_calls_are_refused(pr, admin):
    pr.comment("/bot kill")
    for words, said in (
        ("kill 9", "no pipeline 9"),
        ("kill 99999999999999999999", "not a pipeline's number"),
        ("rerun 1", "runs nothing"),
        ("exclude a,b --comment x", "not the name of one node"),
        ("pause cpu --comment x --hours nan", "at most 168"),
        ("pause cpu --comment x --hours 169", "at most 168"),
        ("pause cpu --hours 1", "--comment"),
    ):
        assert said in admin(*words.split(), status=2)
