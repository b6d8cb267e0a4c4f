"""`kill`, `skip`, `reuse-pipeline`, `status`, `help`, and what a wrong command gets."""

import pytest

from bot.commands.commands_and_flags import DEFINITIONS
from bot.store.models import Override, Pipeline
from tests.bot.project import PRE_MERGE, STAGES, TABLE, WAIVERS, edit


def test_kill_stops_the_jobs_and_aborts_the_pipeline(pr, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    pr.comment("/bot kill")

    assert executor.running == []
    assert pr.replies[-2].startswith(
        f"PR_Github #1 [ run ] completed with state ABORTED. Commit: {pr.head[:7]}\n\n"
    )
    assert f"Successfully killed previous jobs for commit {pr.head[:7]}" in pr.replies[-1]
    assert pr.status.state == "pending"


def test_kill_with_nothing_running_leaves_a_green_gate(pr):
    pr.comment("/bot run")
    pr.comment("/bot kill")
    assert "Nothing was running" in pr.replies[-1]
    assert pr.status.state == "success"


def test_a_new_run_ends_the_earlier_one_as_aborted(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    pr.comment("/bot run --disable-reuse-test")
    assert "#1 [ run ] completed with state ABORTED" in pr.replies[-1]
    assert executor.cancelled == PRE_MERGE[3:]

    executor.release()
    bot.settle()
    assert executor.started == PRE_MERGE * 2
    assert pr.status.description.startswith("PR_Github #2")


@pytest.mark.parametrize("reason", ["https://host/pull/1#issuecomment-2", "it's only docs, @maintainer"])
def test_skip_stores_who_why_and_what_goes_untested(pr, bot, executor, reason):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    pr.comment(f'/bot skip --comment "{reason}"')

    assert executor.running == []
    assert "ABORTED" in pr.replies[-2]
    assert f"Skipping testing for commit {pr.head[:7]}" in pr.replies[-1]
    assert f"`{reason}`" in pr.replies[-1]
    assert "- `H100-Triton`: `test_kernel.py`" in pr.replies[-1]
    assert pr.status.state == "success"
    (override,) = bot.rows(Override)
    assert (override.who, override.reason, override.commit) == ("maintainer", reason, pr.head)
    assert override.unproven == [("H100-Triton", "test_kernel.py")]


def test_a_long_reason_is_trimmed_in_the_status_only(pr, bot):
    reason = "\U0001f680 word " * 100 + "end"
    pr.comment(f'/bot skip --comment "{reason}"')
    assert pr.status.state == "success"
    assert bot.rows(Override)[0].reason == reason


def test_skip_does_not_let_a_broken_waiver_file_in(repo):
    pr = repo.open_pull_request({WAIVERS: "test_core.py SKIP (never closed\n"})
    pr.comment('/bot skip --comment "only a waiver"')
    assert "test_lists/waives.txt:1" in pr.replies[-1]
    assert pr.status.state == "pending"


def test_only_skip_gets_past_a_broken_table_on_the_base(repo, bot):
    good = repo.tip()
    repo.push("main", {TABLE: "version: 1\nstages: [\n"})
    pr = repo.open_pull_request(head=good)
    pr.comment("/bot run")
    assert "fixed on the base branch" in pr.replies[-1]
    pr.comment('/bot skip --comment "mends the table"')
    assert pr.status.state == "success"
    assert ("H100-Triton", "test_kernel.py") in bot.rows(Override)[0].unproven


def test_skip_works_where_a_plain_run_selects_nothing(repo):
    repo.push("main", {TABLE: STAGES.replace("list: l0", "post_merge: true, list: l0")})
    pr = repo.open_pull_request(edit("core"))
    pr.comment('/bot skip --comment "all tests come after the merge"')
    assert pr.status.state == "success"
    assert "- `CPU-Build`" in pr.replies[-1]


@pytest.mark.parametrize(
    ("earlier", "outcome"),
    [
        (None, "passed"),
        ("/bot run --skip-test", "passed"),
        ('/bot skip --comment "x"', "passed"),
        ("/bot run", "failed"),
    ],
)
def test_reuse_pipeline_needs_a_full_pipeline_that_passed(repo, pr, executor, earlier, outcome):
    repo.open_pull_request(edit("moe")).comment("/bot run")
    executor.outcomes["test_core.py"] = outcome
    if earlier:
        pr.comment(earlier)
    pr.push(edit("core", "again"))
    executor.hold()
    pr.comment("/bot run")
    pr.comment("/bot reuse-pipeline")

    assert "this pull request has none" in pr.replies[-1]
    assert executor.running == ["CPU-Build"]
    assert pr.status.state == "pending"


def test_reuse_pipeline_stops_running_work_and_says_what_it_only_vouches_for(pr, bot, executor):
    pr.comment("/bot run")
    pr.push(edit("moe") | {"README.md": "More.\n"})
    executor.hold()
    pr.comment("/bot run")
    pr.comment("/bot reuse-pipeline")

    assert executor.running == []
    assert f"Reusing PR_Github #1 for commit {pr.head[:7]}" in pr.replies[-1]
    assert "Proven unchanged: `CPU-PyTorch`, `H100-Triton`." in pr.replies[-1]
    assert "- `H100-PyTorch`: `test_moe.py`" in pr.replies[-1]
    assert "The files that make the difference: `lib/moe.py`." in pr.replies[-1]
    assert pr.status.state == "success"


def test_a_branch_can_demand_proof_of_reuse_pipeline(pr, bot):
    bot.configure(branches={"ma*": {"reuse_pipeline_needs_proof": True}})
    pr.comment("/bot run")
    pr.push({"README.md": "More.\n"})
    pr.comment("/bot reuse-pipeline")
    assert pr.status.state == "success"

    pr.push(edit("moe"))
    pr.comment("/bot reuse-pipeline")
    assert "these are not: `CPU-Build`, `CPU-Sanity`, `H100-PyTorch`" in pr.replies[-1]
    assert pr.status.state == "pending"


def test_status_shows_the_gate_and_the_stages(pr, executor):
    pr.comment("/bot status")
    assert "Gate: **pending**" in pr.replies[-1]
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    pr.comment("/bot status")
    assert "PR_Github #1 [ run ]" in pr.replies[-1]
    assert "`H100-Triton-1`  | running" in pr.replies[-1]


def test_the_help_covers_every_flag_and_is_no_command_itself(pr, bot):
    for spelling in ("help", "-h", "--help", ""):
        pr.comment(f"/bot {spelling}")
    (text,) = {reply.rpartition("<!--")[0] for reply in pr.replies}
    flags = {
        flag.name
        for definition in DEFINITIONS.values()
        for flag in definition.flags
        if not flag.terminal_only
    }
    assert [name for name in (*flags, *DEFINITIONS) if name not in text] == []
    assert "differs from TensorRT-LLM" in text

    pr.comment(text)
    assert len(pr.replies) == 4


def test_a_wrong_word_is_named_and_nothing_starts_or_stops(pr, bot, executor):
    executor.hold()
    pr.comment("/bot run")
    for words, expected in [
        ("reuse-pipleline", "`reuse-pipleline` is not a command. Did you mean `/bot reuse-pipeline`?"),
        ("run --post-merge--disable-fail-fast", "Did you mean `--post-merge --disable-fail-fast`?"),
        ('run skip --comment "x"', "`skip` is a command of its own. Did you mean `/bot skip`?"),
        (
            "run --stage-list H100-Pytorch-1",
            "No stage matches `H100-Pytorch-1`. Did you mean `H100-PyTorch-1`?",
        ),
        ("run --extra-stage H100-PyTorch-3", "No stage matches `H100-PyTorch-3`"),
        ("run --gpu-type H10", "No GPU type matches `H10`. Did you mean `H100`?"),
        ("run --test-backend torch", "No backend matches `torch`. Did you mean `pytorch`?"),
        ("run --test-backend tensorrt", "holds no test"),
        ("run --only-multi-gpu-test --disable-multi-gpu-test", "holds no test"),
        ('run --stage-list ""', "`--stage-list` needs a value"),
        ("run --debug", "needs exactly one stage"),
        ('run --debug --stage-list "H100-*"', "needs exactly one stage"),
        ("run --reuse-test 99", "PR_Github #99 is not a run of this pull request"),
        ("run --commit 1234567", "matches no single commit"),
        ("run --test no_such_test", "`--test no_such_test`"),
        ("run --model lama", "llama"),
        ("skip", "`--comment` is required"),
        ('skip --comment " "', "needs a value"),
    ]:
        pr.comment(f"/bot {words}")
        assert expected in pr.replies[-1]
        assert len(pr.replies[-1]) < 300
    assert executor.running == ["CPU-Build"]
    assert len(bot.rows(Pipeline)) == 1


def test_a_stage_that_is_named_and_cannot_be_hosted_is_refused(pr, executor):
    executor.missing_platforms = {"h100"}
    for flags in ("--stage-list H100-Triton", "--gpu-type H100"):
        pr.comment(f"/bot run {flags}")
        assert "was asked for and cannot run: this machine has no such GPU" in pr.replies[-1]
    assert executor.started == []


def test_a_command_that_is_only_talked_about_is_ignored(pr, executor):
    pr.comment("Try `/bot run`.\n\n> /bot run\n\n```\n/bot run\n```\n<!--\n/bot run\n-->")
    assert (pr.replies, executor.started) == ([], [])
