"""The accounts of GPU time and the names of tests: as the service keeps them, migrated, and pruned."""

import pytest
from sqlalchemy import delete, select

from bot.service.retention import prune
from bot.store.migrations.versions.v0005_search_and_accounts import fill
from bot.store.models import Account, Charge, TestName
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import FILES, WAIVERS, edit
from tests.bot.service_harness import REPOSITORY


def ran(outcome, *, seconds, attempts=1, name="test_it"):
    def report(spec, entry):
        test = TestReport(id=f"{entry.text}::{name}", outcome=outcome, seconds=seconds, attempts=attempts)
        result = "failed" if outcome == "failed" else "passed"
        return EntryReport(entry=entry.text, outcome=result, seconds=seconds, tests=(test,))

    return report


def end_all(bot, executor, *, minutes, **fields):
    """Let every job end `minutes` after it was submitted, having worked for 100 seconds."""
    while running := executor.running:
        bot.clock.advance(minutes=minutes)
        for stage in running:
            executor.end(stage, **{"seconds": 100} | fields.get(stage, {}))
        bot.settle()


def accounts(bot, kind):
    return {row.name: (row.seconds, row.count) for row in bot.rows(Account) if row.kind == kind}


def stored(bot):
    """Return the charges and the names. Jobs that end at the same moment may be charged in any order."""
    columns = (Account.kind, Account.repository, Account.name, Account.seconds, Account.count)
    charges = select(*columns, Charge.job_id, Charge.at, Charge.seconds, Charge.count).join(Charge)
    firsts = select(*columns[:3], Charge.at, Charge.seconds_before, Charge.count_before).join(Charge)
    with bot.context.database.read() as session:
        before = {row[:4]: row[4:] for row in session.execute(firsts.order_by(Charge.count_before.desc()))}
        return {*session.execute(charges), *before.items(), *session.execute(select(TestName.__table__))}


@pytest.fixture
def history(bot, github, executor):
    """A post-merge run with a probe, and a pull request's red run, second run, and run after a kill."""
    bot.configure(post_merge_branches="main", audit_share=0)
    executor.hold()
    executor.outcomes["test_llama.py"] = ran(
        "passed", seconds=40, name="test_\N{LATIN CAPITAL LETTER E WITH ACUTE}"
    )
    repo = github.create_repository(REPOSITORY, FILES | {WAIVERS: "test_wide.py SKIP (slow)\n"})
    repo.push("main", edit("core"))
    end_all(bot, executor, minutes=2)

    executor.outcomes["test_moe.py"] = ran("failed", seconds=20, attempts=3)
    pr = repo.open_pull_request(edit("moe") | edit("llama"))
    pr.comment("/bot run --disable-fail-fast")
    end_all(bot, executor, minutes=3, **{"H100-PyTorch-1": {"retry_seconds": 40}})

    executor.outcomes["test_moe.py"] = ran("passed", seconds=20)
    pr.comment("/bot run")
    executor.lose(*executor.running)
    bot.wait(minutes=1)
    end_all(bot, executor, minutes=2)

    pr.push(edit("llama", "again"))
    pr.comment("/bot run")
    for stage in ("CPU-Build", "CPU-Sanity"):
        executor.end(stage, seconds=0)
        bot.settle()
    executor.prove_first_entry("H100-PyTorch-2")
    pr.comment("/bot kill")


@pytest.mark.usefixtures("history")
def test_each_kind_of_retry_and_each_changed_file_is_charged(bot):
    assert accounts(bot, "retry") == {
        "failed_tests": (40, 1),
        "base_trials": (100, 1),
        "lost_jobs": (100, 1),
    }
    assert accounts(bot, "test")["test_moe.py::test_it"] == (40, 2)
    # The second rerun's job was killed, after the entry had passed.
    assert accounts(bot, "file")["lib/llama.py"][0] == 80
    assert accounts(bot, "stage")["DGX_H100-2_GPUs-PyTorch-Post-Merge"] == (200, 1)
    (platform,) = accounts(bot, "platform").values()
    for kind in ("stage", "change"):
        assert tuple(map(sum, zip(*accounts(bot, kind).values(), strict=True))) == platform


def test_a_wait_runs_from_the_end_of_the_earlier_phases_to_the_jobs_own_start(bot, pr, executor):
    executor.hold()
    executor.room = 1
    pr.comment("/bot run --stage-list H100-PyTorch")
    end_all(bot, executor, minutes=2)
    # Each job spent 20 of its 120 seconds in the executor's queue, and one had to wait for the other too.
    assert accounts(bot, "wait") == {"cpu": (20, 1), "h100": (20 + 120 + 20, 2)}


def test_entries_that_run_again_after_a_failure_are_charged_as_a_retry(bot, pr, executor):
    executor.outcomes["test_moe.py"] = ["failed", "passed"]
    pr.comment("/bot run --disable-fail-fast")
    pr.comment("/bot run")
    assert accounts(bot, "retry")["failed_entries"] == (60, 1)


@pytest.mark.usefixtures("history")
def test_the_migration_fills_the_tables_as_the_service_does(bot):
    expected = stored(bot)
    with bot.context.database.write() as session:
        for model in (Charge, Account, TestName):
            session.execute(delete(model))
        fill(session.connection())
    assert stored(bot) == expected


def test_accounts_and_names_go_when_their_jobs_are_too_old(bot, pr, executor):
    pr.comment("/bot run")
    pr.close()
    assert bot.rows(Account) and bot.rows(TestName)
    bot.clock.advance(days=400)
    prune(bot.context, executor)
    assert bot.rows(Account) + bot.rows(Charge) + bot.rows(TestName) == []
