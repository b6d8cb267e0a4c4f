"""A failure is excused by evidence of a flake, and never erased by running again."""

import pytest

from bot.store.models import Flake
from pipelines.worker.protocol.spec_and_report import EntryReport, KnownFlake, TestReport, Trial
from tests.bot.project import CPU_LIST, FILES, H100_LIST, WAIVERS, edit, h100_list, listing

VICTIM = "test_moe.py::test_it"
ENTRIES = ["test_core.py", "test_llama.py", "test_moe.py", "test_kernel.py"]


def report(outcome="failed", **trial):
    test = TestReport(id=VICTIM, outcome=outcome, message="race", trial=Trial(**trial))
    return EntryReport(
        entry="test_moe.py", outcome="failed" if outcome == "failed" else "passed", tests=(test,)
    )


@pytest.fixture
def pr(repo):
    """Its CPU stage runs four entries in one job."""
    repo.push("main", {CPU_LIST: listing("l0_cpu", ({}, ENTRIES)), H100_LIST: h100_list("test_wide.py")})
    return repo.open_pull_request(edit("core"))


def run_again(pr, executor, command="/bot run"):
    executor.forget()
    pr.comment(command)
    return executor.job_of("CPU-PyTorch-1")


def plan_of(job):
    return {entry.text: "run" if entry.run_only is None else "import" for entry in job.entries}


WITH_PREDECESSORS = dict(zip(ENTRIES, ("run", "run", "run", "import"), strict=True))


@pytest.mark.parametrize("command", ["/bot run", "/bot run --stage-list CPU-PyTorch --test test_moe.py"])
def test_a_second_run_continues_the_trial_after_the_same_predecessors(pr, executor, command):
    executor.outcomes["test_moe.py"] = report(passes=2, ever_passed=True)
    pr.comment("/bot run")
    assert "it may be flaky" in pr.replies[-1]
    job = run_again(pr, executor, command)

    assert plan_of(job) == WITH_PREDECESSORS
    assert [(test.id, test.trial.passes) for test in job.earlier_failures] == [(VICTIM, 2)]


def test_the_plan_says_why_a_predecessor_runs_again(pr, executor):
    executor.outcomes["test_moe.py"] = report()
    pr.comment("/bot run")
    pr.comment("/bot plan")
    assert "`test_moe.py` failed after it" in pr.replies[-1]


def test_a_file_that_fails_alone_keeps_the_predecessors_that_its_other_tests_may_need(pr, executor):
    executor.outcomes["test_moe.py"] = report(scope="test")
    pr.comment("/bot run")
    assert plan_of(run_again(pr, executor)) == WITH_PREDECESSORS


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda pr, executor: pr.push({"README.md": "More.\n"}),
        lambda pr, executor: setattr(executor, "environment", "image-2"),
        lambda pr, executor: pr.comment("/bot run --test test_moe.py::test_it --repeat 2"),
        lambda pr, executor: (
            pr.push(edit("moe")),
            pr.comment("/bot run"),
            pr.push({"lib/moe.py": FILES["lib/moe.py"]}),
        ),
    ],
    ids=["another file", "new packages", "a narrowed pass", "a push and its revert"],
)
def test_a_failure_stays_on_trial_while_its_files_are_unchanged(pr, executor, meanwhile):
    executor.outcomes["test_moe.py"] = report()
    pr.comment("/bot run")
    del executor.outcomes["test_moe.py"]
    meanwhile(pr, executor)
    assert [test.id for test in run_again(pr, executor).earlier_failures] == [VICTIM]


def test_a_waiver_that_comes_and_goes_erases_no_failure(pr, executor):
    executor.outcomes["test_moe.py"] = [report(), "waived", report()]
    pr.comment("/bot run")
    pr.push({WAIVERS: f"{VICTIM} SKIP (bug)\n"})
    pr.comment("/bot run")
    assert pr.status.state == "success"
    pr.push({WAIVERS: ""})
    assert [test.id for test in run_again(pr, executor).earlier_failures] == [VICTIM]


def test_after_a_push_a_failed_file_still_runs_with_its_predecessors_until_it_passes(pr, executor):
    executor.outcomes["test_moe.py"] = [report(), "passed", "passed"]
    pr.comment("/bot run")
    pr.push(edit("moe"))
    job = run_again(pr, executor)
    assert (plan_of(job), job.earlier_failures, pr.status.state) == (WITH_PREDECESSORS, (), "success")

    pr.push(edit("moe", "again"))
    assert plan_of(run_again(pr, executor)) == {"test_moe.py": "run"}


def test_a_failure_stays_with_its_file_when_its_entry_is_edited(pr, executor):
    executor.outcomes["test_moe.py"] = report()
    pr.comment("/bot run")
    pr.push({CPU_LIST: listing("l0_cpu", ({}, [e.replace("moe.py", "moe.py -m fast") for e in ENTRIES]))})
    job = run_again(pr, executor)
    assert list(plan_of(job).values()) == list(WITH_PREDECESSORS.values())
    assert [test.id for test in job.earlier_failures] == [VICTIM]


def test_entries_whose_session_failed_run_together_again_even_in_a_partial_run(pr, executor):
    for entry in ENTRIES:
        tests = (TestReport(id=f"{entry}::test_it", outcome="passed"),)
        executor.outcomes["CPU-PyTorch-1", entry] = EntryReport(
            entry=entry, outcome="error", message="a leak", tests=tests
        )
    pr.comment("/bot run")
    job = run_again(pr, executor, "/bot run --stage-list CPU-PyTorch --test test_core.py")
    assert plan_of(job) == dict.fromkeys(ENTRIES, "run")


def test_after_an_outage_that_the_base_shared_one_pass_is_enough(pr, executor):
    executor.outcomes["test_moe.py"] = executor.base_outcomes["test_moe.py"] = report()
    pr.comment("/bot run")
    job = run_again(pr, executor)
    assert (plan_of(job), job.earlier_failures) == (WITH_PREDECESSORS, ())


def test_a_revert_reuses_the_pass_that_had_the_same_predecessors(pr, executor):
    pr.comment("/bot run")
    executor.outcomes["test_moe.py"] = report()
    pr.push(edit("core", "broken"))
    pr.comment("/bot run")
    pr.push(edit("core"))
    executor.forget()
    pr.comment("/bot run")
    assert (executor.started, pr.status.state) == ([], "success")


def test_a_failed_entry_and_its_predecessors_share_a_shard_whatever_they_take(repo, executor):
    pr = repo.open_pull_request({H100_LIST: h100_list("test_core.py", "test_llama.py", "test_moe.py")})
    executor.outcomes["test_moe.py"] = report()
    executor.seconds = {("h100", "test_core.py"): 900}
    pr.comment("/bot run --disable-fail-fast")

    def with_victim():
        jobs = (job for job in executor.for_verdicts if job.stage.startswith("H100-PyTorch"))
        return next(list(plan_of(job)) for job in jobs if "test_moe.py" in plan_of(job))

    assert with_victim() == ["test_core.py", "test_moe.py"]
    executor.forget()
    pr.comment("/bot run --disable-reuse-test --disable-fail-fast")
    assert {"test_core.py", "test_moe.py"} <= set(with_victim())


def test_a_newer_pass_of_the_base_erases_no_failure(repo, pr, bot, executor):
    pr = repo.open_pull_request({"tests/test_core.py": FILES["tests/test_core.py"] + "LEAK = 1\n"})
    executor.outcomes["test_moe.py"] = [report(), "passed", report()]
    pr.comment("/bot run")
    bot.configure(post_merge_branches="main")
    repo.push("main", {"README.md": "More.\n"})
    assert plan_of(run_again(pr, executor)) == WITH_PREDECESSORS
    assert pr.status.state == "failure"


@pytest.mark.parametrize(("ever_passed", "gate"), [(True, "success"), (False, "failure")])
def test_a_flake_on_the_base_excuses_a_failure_that_passed_a_fair_try(pr, bot, executor, ever_passed, gate):
    executor.outcomes["test_moe.py"] = report(ever_passed=ever_passed)
    executor.base_outcomes["test_moe.py"] = report("flaky")
    pr.comment("/bot run")

    assert (pr.status.state, executor.cancelled) == (gate, [])
    assert [flake.test for flake in bot.rows(Flake)] == [VICTIM] * ever_passed
    assert "this_change" not in pr.replies[-1]


def test_a_flakes_history_counts_only_outside_its_own_pull_request(repo, pr, executor):
    executor.outcomes["test_moe.py"] = report("flaky")
    pr.comment("/bot run")
    assert run_again(pr, executor, "/bot run --disable-reuse-test").known_flakes == ()

    other = repo.open_pull_request(edit("core", "other"))
    executor.outcomes["test_moe.py"] = report()
    assert run_again(other, executor).known_flakes == (KnownFlake(test=VICTIM, signature="race"),)
    assert "(`unknown`, 1 failure)" in other.replies[-1]
