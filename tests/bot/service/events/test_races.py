"""Duplicates, restarts, and things that happen in the wrong order."""

from concurrent.futures import ThreadPoolExecutor

from bot.service.events import processor
from bot.store.models import Job, Pipeline
from tests.bot.project import PRE_MERGE, edit


def test_one_comment_under_several_delivery_ids_at_once_is_one_pipeline(github, pr, bot):
    github.hold_webhooks()
    pr.comment("/bot run")
    github.drop_webhooks()
    with bot.paused(), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: github.redeliver(github.deliveries[-1], new_id=True), range(4)))
    assert len(bot.rows(Pipeline)) == 1
    assert len(pr.replies) == 2


def test_a_comment_is_used_once_across_closing_restarts_and_polls(github, pr, bot):
    bot.poll()
    pr.comment("/bot run")
    delivery = next(d for d in github.deliveries if d.event == "issue_comment")
    pr.close()
    pr.reopen()
    bot.restart()
    bot.poll()
    github.redeliver(delivery, new_id=True)
    assert len(bot.rows(Pipeline)) == 1
    assert pr.status.state == "success"


def test_a_comment_made_while_the_bot_was_down_is_obeyed_once(github, pr, bot, clock):
    bot.poll()
    clock.advance(minutes=30)
    github.hold_webhooks()
    pr.comment("/bot run")
    github.drop_webhooks()
    clock.advance(minutes=30)
    bot.restart()
    bot.poll()
    bot.poll()
    assert len(bot.rows(Pipeline)) == 1


def test_old_comments_are_not_obeyed_on_first_start_or_after_a_long_outage(github, pr, bot, clock):
    github.hold_webhooks()
    pr.comment("/bot run")
    clock.advance(seconds=2)
    bot.poll()
    bot.poll()
    pr.comment("/bot run")
    clock.advance(days=2)
    bot.poll()
    github.drop_webhooks()
    assert bot.rows(Pipeline) == []


def test_a_push_leaves_the_new_commit_pending(repo, pr):
    pr.comment("/bot run")
    tested = pr.head
    pr.push(edit("core", "again"))
    assert (pr.status.state, pr.status.description) == ("pending", "Not tested yet; waiting for /bot run")
    assert repo.statuses(tested)[-1].state == "success"


def test_closing_stops_the_work_and_further_runs(pr, executor):
    executor.hold()
    pr.comment("/bot run")
    pr.close()
    assert executor.running == []
    assert "ABORTED" in pr.replies[-1]
    pr.comment("/bot run")
    assert "is closed" in pr.replies[-1]


def test_a_late_closed_webhook_does_not_stop_a_reopened_pull_request(github, pr, executor):
    github.hold_webhooks()
    pr.close()
    closed = github.deliveries[-1]
    pr.reopen()
    github.drop_webhooks()
    executor.hold()
    pr.comment("/bot run")
    github.redeliver(closed, new_id=True)
    assert executor.running == ["CPU-Build"]


def test_kill_while_the_job_is_still_queued(pr, bot, executor):
    executor.room = 0
    pr.comment("/bot run")
    pr.comment("/bot kill")
    executor.room = 10
    bot.settle()
    assert executor.started == []


def test_kill_while_the_job_is_just_leaving_the_queue(pr, bot, executor, monkeypatch):
    submit = executor.submit

    def submit_as_the_kill_arrives(spec):
        monkeypatch.undo()
        with bot.paused(settle=False):
            pr.comment("/bot kill")
        processor.process_change(bot.context, processor.due_changes(bot.context)[0])
        return submit(spec)

    executor.hold()
    monkeypatch.setattr(executor, "submit", submit_as_the_kill_arrives)
    pr.comment("/bot run")
    assert (executor.cancelled, executor.running) == (["CPU-Build"], [])


def test_after_a_kill_only_what_has_not_passed_runs(repo, pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    executor.prove_first_entry("H100-PyTorch-1")
    with bot.paused():
        pr.comment("/bot kill")
        pr.comment("/bot run")
        executor.forget()
    assert sorted(executor.entries_run[-2:]) == ["test_kernel.py", "test_moe.py"]
    assert executor.entries_run.count("test_llama.py") == 1

    executor.release()
    bot.settle()
    assert pr.status.state == "success"


def test_an_older_pipelines_job_that_ends_late_does_not_change_the_newer_status(
    pr, bot, executor, monkeypatch
):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    old = executor.job_of("H100-Triton-1")
    monkeypatch.setattr(executor, "cancel", lambda job: None)
    executor.outcomes["test_core.py"] = "failed"
    pr.comment("/bot run --disable-reuse-test")
    assert pr.status.state == "failure"

    executor.report(old, old.entries)
    executor.states[old.id] = "ended"
    bot.settle()
    assert pr.status.state == "failure"
    assert pr.status.description.startswith("PR_Github #2")


def test_a_job_that_passed_while_the_bot_was_away_counts(pr, bot, clock, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    executor.release()
    clock.advance(days=3)
    bot.restart()
    bot.settle()
    assert pr.status.state == "success"
    assert executor.started == PRE_MERGE


def test_dying_between_submitting_a_job_and_noting_it_does_not_double_it(pr, bot, executor):
    executor.room = 0
    pr.comment("/bot run")
    (job,) = bot.jobs_under_way()
    executor.room = 10
    with bot.context.database.read() as session:
        executor.submit(session.get_one(Job, job.id).spec)
    bot.restart()
    bot.settle()
    assert executor.started == PRE_MERGE


def test_a_job_that_vanishes_is_tried_again_without_tripping_fail_fast(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    executor.lose("H100-Triton-1")
    bot.settle()
    assert (executor.started.count("H100-Triton-1"), executor.cancelled) == (2, [])

    executor.release()
    bot.settle()
    assert pr.status.state == "success"


def test_a_job_that_keeps_vanishing_ends_as_an_error(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    for _ in range(3):
        executor.lose("H100-Triton-1")
        bot.settle()
    assert executor.running == PRE_MERGE[3:5]

    executor.release()
    bot.settle()
    assert "the executor lost the job" in pr.replies[-1]
    assert pr.status.state == "failure"


def test_a_comment_whose_answer_was_lost_is_not_posted_twice(github, pr, bot):
    github.fail("POST", r"/comments$", after=True)
    pr.comment("/bot run")
    bot.wait(seconds=5)
    assert [reply.split()[5] for reply in pr.replies] == ["triggered", "completed"]


def test_replies_keep_their_order_through_a_rate_limit(github, pr, bot, executor):
    executor.hold()
    pr.comment("/bot run")
    with bot.paused():
        pr.comment("/bot kill")
        github.limit_rate("secondary", seconds=60, status=429)
    bot.wait(seconds=30)
    assert len(pr.replies) == 1

    bot.wait(seconds=31)
    assert [reply.split()[3] for reply in pr.replies] == ["run", "kill", "run", "kill"]


def test_a_bad_event_ends_visibly_and_blocks_nothing(repo, pr, bot, executor, monkeypatch):
    def support(stage):
        raise RuntimeError("planted")

    monkeypatch.setattr(executor, "support", support)
    pr.comment("/bot run")
    pr.comment("/bot status")
    other = repo.open_pull_request(edit("moe"))
    other.comment("/bot status")
    assert (pr.replies, len(other.replies)) == ([], 1)

    bot.wait(seconds=5)
    bot.wait(seconds=5)
    assert "could not be carried out" in pr.replies[0]
    assert "Gate: **pending**" in pr.replies[1]
