import subprocess
from dataclasses import replace

from bot.forges.github import mirror
from bot.service import retention
from bot.store.models import InboxEvent, Job, Message, Output, Override, Pipeline, Result, ShardEntry, TestRun
from tests.bot.project import PRE_MERGE, edit


def sweep(bot, **delta):
    bot.clock.advance(**delta)
    retention.sweep(bot.context)


def outputs(executor):
    return [spec.stage for spec in executor.specs.values() if executor.output(spec.id).exists()]


def test_old_logs_and_artifacts_go_but_not_the_build_that_a_running_pipeline_reuses(pr, bot, executor):
    bot.configure(keep_output_days=1)
    pr.comment('/bot run --stage-list "CPU-PyTorch"')
    sweep(bot, hours=23)
    assert outputs(executor) == ["CPU-Build", "CPU-PyTorch-1"]

    executor.hold()
    pr.comment("/bot run")
    sweep(bot, hours=2)
    assert outputs(executor) == ["CPU-Build", "CPU-PyTorch-1"]
    pr.comment('/bot run --stage-list "H100-Triton"')
    sweep(bot, hours=2)
    assert outputs(executor) == ["CPU-Build"]


def test_the_build_that_a_job_on_the_merge_base_uses_stays(pr, bot, executor):
    executor.outcomes["test_core.py"] = "failed"
    executor.hold("CPU-PyTorch")
    pr.comment('/bot run --stage-list "CPU-PyTorch"')
    executor.end("CPU-PyTorch-1")
    bot.settle()
    (build,) = executor.on_base[-1].needs
    bot.configure(keep_output_gb=1e-9)
    sweep(bot, minutes=1)
    assert executor.specs[build].commit != pr.head
    assert executor.output(build).exists()


def test_beyond_the_size_cap_the_oldest_output_goes_first(pr, bot, executor):
    pr.comment('/bot run --stage-list "CPU-PyTorch"')
    old = sum(output.size for output in bot.rows(Output))
    bot.clock.advance(minutes=1)
    pr.comment("/bot run")
    bot.configure(keep_output_gb=(sum(output.size for output in bot.rows(Output)) - old + 1) / 1e9)
    sweep(bot, minutes=1)
    assert outputs(executor) == ["CPU-Sanity", *PRE_MERGE[3:], *(spec.stage for spec in executor.on_base)]


def test_an_open_pull_requests_gate_keeps_its_evidence_and_a_closed_ones_is_voided(pr, bot):
    pr.comment("/bot run")
    pr.push(edit("llama"))
    pr.comment("/bot reuse-pipeline")
    sweep(bot, days=200)
    assert len(bot.rows(Result)) == len(PRE_MERGE)
    pr.comment("/bot status")
    assert "Gate: **success**" in pr.replies[-1]

    pr.close()
    sweep(bot, days=200)
    assert [bot.rows(model) for model in (Result, TestRun, ShardEntry, Job, Output, Message)] == [[]] * 6
    assert [len(bot.rows(model)) for model in (Pipeline, Override, InboxEvent)] == [2, 1, 1]
    pr.reopen()
    assert (pr.status.state, "voided" in pr.status.description) == ("pending", True)
    pr.comment("/bot reuse-pipeline")
    assert pr.status.state == "pending"


def test_nothing_goes_that_can_still_be_reused_or_delivered_again(github, pr, bot, executor):
    bot.configure(keep_history_days=0.01)
    pr.comment('/bot run --stage-list "CPU-PyTorch"')
    delivery = next(d for d in github.deliveries if d.event == "issue_comment")
    pr.comment("/bot status")
    sweep(bot, days=6)
    github.redeliver(delivery)
    pr.comment("/bot run")
    assert len(bot.rows(Pipeline)) == 2
    assert sorted(executor.started) == sorted(PRE_MERGE)


def test_a_terminal_leaves_the_services_history_alone(pr, bot, executor):
    pr.comment('/bot run --stage-list "CPU-PyTorch"')
    bot.clock.advance(days=200)
    assert retention.prune(replace(bot.context, terminal_change=0), executor) == retention.Pruned(0, 0, 0)
    assert retention.prune(bot.context, executor) == retention.Pruned(outputs=2, pipelines=1, results=2)


def test_the_mirror_lets_go_of_commits_that_nothing_names(repo, pr, bot, monkeypatch):
    monkeypatch.setattr(mirror, "_NEWEST_KEPT", 1)
    gone = repo.open_pull_request(edit("moe"))
    for one in (gone, pr):
        one.comment("/bot plan")
    gone.close()
    bot.clock.advance(days=1)
    tip = repo.push("main", edit("llama"))
    pr.comment("/bot plan")
    sweep(bot, days=200)

    folder = bot.context.settings.home / "mirrors/org/project.git"
    kept = subprocess.check_output(["git", "-C", folder, "for-each-ref", "--format=%(objectname)"], text=True)
    assert set(kept.split()) == {tip, pr.head}
