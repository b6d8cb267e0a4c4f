"""Post-merge pipelines probe waived tests, and a waiver whose tests keep passing is ready to lift."""

import itertools

import pytest

from bot.service import retention
from bot.store.models import Job, Pause, Pipeline, ProbeStreak, Result, WaiverGrid, WaiverRecord
from bot.store.waivers import branch_waivers, waiver_history
from pipelines.executors.local import LocalExecutor
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import BROKEN, CPU_LIST, FILES, TABLE, WAIVERS, edit, listing
from tests.bot.service_harness import REPOSITORY
from tests.pipelines.catalog.repositories import stagebot, write
from tests.pipelines.worker.job_harness import QUICK_PYTEST

STAGES = """\
version: 1
platforms: {cpu: {}, h100: {sm: 90}, l40: {sm: 89}, b200: {sm: 100, optional: true}}
stages:
  - {name: CPU-Build, kind: build, platform: cpu, run: make, artifacts: ["dist/*.whl"]}
  - {name: H100-PyTorch, platform: h100, list: l0_h100, shards: 2}
  - {name: L40-PyTorch, platform: l40, list: l0_h100}
  - {name: B200-PyTorch, platform: b200, list: l0_h100}
models:
  llama: ["*llama*"]
"""
MOE = "test_moe.py SKIP (https://example.org/bug/1)\n"
PROJECT = FILES | {TABLE: STAGES, WAIVERS: MOE}


@pytest.fixture
def repo(github, bot):
    bot.configure(post_merge_branches="main", audit_share=0, probe_passes=2)
    return github.create_repository(REPOSITORY, PROJECT)


@pytest.fixture
def merge(repo):
    numbers = itertools.count()
    return lambda files=None: repo.push("main", edit("core", str(next(numbers))) | (files or {}))


def branch(bot):
    with bot.context.database.read() as session:
        (main,) = branch_waivers(session, needed=bot.context.settings.probe_passes)
    return main


def progress(bot):
    return [(waiver.passes, waiver.ready) for waiver in branch(bot).waivers]


def probes(executor):
    return [spec for spec in executor.specs.values() if any(entry.probe for entry in spec.entries)]


def test_a_waiver_is_ready_to_lift_after_enough_passes_everywhere(merge, bot, tmp_path, monkeypatch):
    checkout = write(tmp_path / "checkout", PROJECT)
    monkeypatch.setenv("STAGEBOT_PROBE_PASSES", "2")
    merge()
    assert progress(bot) == [(1, False)]
    assert stagebot(checkout, "waivers").out.endswith(" old; passed 1 of 2 probes]\n")

    commit = merge()
    (waiver,) = branch(bot).waivers
    assert (waiver.ready, waiver.unprobed) == (True, ("B200-PyTorch",))
    assert [(s.sm, s.outcome, s.count) for s in waiver.standings] == [(90, "passed", 2), (89, "passed", 2)]
    answer = stagebot(checkout, "waivers")
    assert answer.out.endswith(" old; ready to lift; not probed in B200-PyTorch]\n")
    assert f"{REPOSITORY}, main at {commit[:7]}" in answer.err


@pytest.mark.parametrize("outcome", ["failed", "skipped", "error"])
def test_anything_but_a_pass_on_one_sm_starts_the_count_again(merge, repo, bot, executor, outcome):
    executor.outcomes["L40-PyTorch-Probe", "test_moe.py"] = ["passed", outcome, "passed"]
    commits = [merge(), merge()]
    assert progress(bot) == [(0, False)]
    assert repo.statuses(commits[1], "stagebot/post-merge")[-1].state == "success"
    assert repo.commit_comments(commits[1]) == []

    merge()
    assert progress(bot) == [(1, False)]
    with bot.context.database.read() as session:
        history = waiver_history(session, branch(bot).waivers[0].id)
    middle = "skipped" if outcome == "skipped" else "failed"
    assert [streak.outcome for streak in history if streak.sm == 89] == ["passed", middle, "passed"]


def test_a_probe_vouches_for_nothing(merge, repo, bot, executor):
    merge()
    assert {result.entry for result in bot.rows(Result)} == {"CPU-Build", "test_llama.py"}
    executor.forget()

    pr = repo.open_pull_request({WAIVERS: ""})
    pr.comment("/bot run")
    assert executor.entries_run.count("test_moe.py") == 2
    assert probes(executor) == []


def test_probes_wait_for_the_verdict_and_get_the_builds_artifacts(merge, repo, bot, executor):
    executor.hold("L40")
    commit = merge()
    assert probes(executor) == []

    executor.end("L40-PyTorch-1")
    bot.settle()
    assert executor.running == ["L40-PyTorch-Probe"]
    assert repo.statuses(commit, "stagebot/post-merge")[-1].state == "success"
    assert [spec.needs for spec in probes(executor)] == [(executor.job_of("CPU-Build").id,)] * 2
    # One SM has not answered yet.
    assert progress(bot) == [(0, False)]

    executor.end("L40-PyTorch-Probe", seconds=90)
    bot.settle()
    assert progress(bot) == [(1, False)]
    assert bot.rows(Pipeline)[0].gpu_seconds_spent == 90


def test_probes_do_not_pile_up_behind_an_unfinished_one(merge, bot, executor):
    executor.hold("L40-PyTorch-Probe")
    for _ in range(3):
        merge()
    assert [job.shard for job in bot.rows(Job) if job.state != "ended"] == ["L40-PyTorch-Probe"]

    executor.release()
    bot.settle()
    assert [streak.count for streak in branch(bot).waivers[0].standings] == [3, 1]


def test_a_lost_probe_neither_counts_nor_breaks_the_row(merge, bot, executor):
    merge()
    executor.hold("L40-PyTorch-Probe")
    merge()
    executor.lose("L40-PyTorch-Probe")
    bot.settle()
    assert progress(bot) == [(1, False)]

    executor.release()
    merge()
    assert progress(bot) == [(2, True)]


def test_probes_are_dropped_without_their_build_or_on_a_paused_platform(merge, bot, executor, clock):
    executor.outcomes["CPU-Build"] = ["failed", "passed", "passed"]
    merge()
    assert probes(executor) == []

    with bot.context.database.write() as session:
        ends = clock().replace(year=2030)
        session.add(Pause(platform="l40", who="maintainer", reason="", created_at=clock(), expires_at=ends))
    merge()
    assert [spec.stage for spec in probes(executor)] == ["H100-PyTorch-Probe"]
    assert {job.state for job in bot.rows(Job)} == {"ended"}


def test_a_wholly_waived_stage_without_a_machine_is_not_probed(merge, bot, executor):
    executor.missing_platforms.add("l40")
    merge({WAIVERS: "full:sm89/* SKIP (no machine)\n"})

    assert probes(executor) == []
    assert [(waiver.ready, waiver.unprobed) for waiver in branch(bot).waivers] == [(False, ("L40-PyTorch",))]


def test_each_model_has_its_own_history_and_the_grid_shows_what_is_lost(merge, bot, executor):
    tests = (
        TestReport(id="test_moe.py::test_it[llama]", outcome="passed"),
        TestReport(id="test_moe.py::test_it[other]", outcome="failed", message="it broke"),
    )
    executor.outcomes["test_moe.py"] = EntryReport(entry="test_moe.py", outcome="failed", tests=tests)
    cases = "import pytest\n@pytest.mark.parametrize('m', ['llama', 'other'])\ndef test_it(m): pass"
    merge({WAIVERS: f"full:sm90/{MOE}full:sm90/model:llama/* SKIP (all of it)\n", "tests/test_moe.py": cases})

    main = branch(bot)
    assert [[(s.sm, s.model, s.outcome) for s in waiver.standings] for waiver in main.waivers] == [
        [(90, "llama", "passed"), (90, None, "failed")],
        [(90, "llama", "passed")],
    ]
    assert progress(bot) == [(0, False), (1, False)]
    assert [(cell.sm, cell.state, cell.lines) for cell in main.cells] == [
        (89, "covered", ()),
        (90, "waived", (1, 2)),
        (100, "covered", ()),
    ]


def test_a_waiver_keeps_its_age_through_edits_but_not_through_removal(merge, bot, clock):
    began = clock()
    merge()
    clock.advance(days=9)
    merge({WAIVERS: "# Moved.\ntest_moe.py XFAIL (another reason) owner=@maintainer expires=2030-01-01\n"})
    (waiver,) = branch(bot).waivers
    assert (waiver.first_seen_at, waiver.line, waiver.expires.year, waiver.passes) == (began, 2, 2030, 2)

    merge({WAIVERS: ""})
    assert branch(bot).waivers == ()
    clock.advance(days=181)
    merge({WAIVERS: MOE})
    assert (branch(bot).waivers[0].first_seen_at, progress(bot)) == (clock(), [(1, False)])
    assert (len(bot.rows(WaiverRecord)), len(bot.rows(ProbeStreak))) == (1, 2)


def test_with_probes_off_waivers_still_age(merge, bot, executor):
    bot.configure(probe_passes=0)
    merge()

    assert (probes(executor), progress(bot)) == ([], [(0, False)])


@pytest.mark.slow
class TestWithRealPytest:
    @pytest.fixture
    def executor(self, tmp_path):
        return LocalExecutor(tmp_path / "home")

    def test_a_mended_test_is_found_and_a_broken_one_gates_nothing(self, github, bot):
        bot.configure(post_merge_branches="main", probe_passes=1)
        files = {
            "pytest.ini": QUICK_PYTEST,
            TABLE: "version: 1\nplatforms: {cpu: {}}\nstages: [{name: CPU-All, platform: cpu, list: l0_cpu}]",
            CPU_LIST: listing("l0_cpu", ({}, ["test_moe.py", "test_llama.py", "test_core.py"])),
            WAIVERS: f"{MOE}test_llama.py::test_it SKIP (broken)\n",
            "lib/llama.py": BROKEN,
        }
        repo = github.create_repository(REPOSITORY, FILES | files)
        commit = repo.push("main", edit("core"))
        bot.finish()

        assert repo.statuses(commit, "stagebot/post-merge")[-1].state == "success"
        assert progress(bot) == [(1, True), (0, False)]
        assert branch(bot).waivers[1].standings[0].message == "AssertionError: it broke"


def test_the_waivers_of_a_branch_that_is_no_longer_tested_are_forgotten(merge, bot, executor):
    def kept():
        retention.prune(bot.context, executor)
        return [bool(bot.rows(model)) for model in (WaiverGrid, WaiverRecord, ProbeStreak)]

    merge()
    bot.clock.advance(days=179)
    assert all(kept())
    bot.clock.advance(days=2)
    assert not any(kept())
    merge()
    assert progress(bot) == [(1, False)]
