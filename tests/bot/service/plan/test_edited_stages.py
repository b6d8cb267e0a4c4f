"""A stage that a pull request edits runs and gates as edited. The base runs as it is."""

import pytest

from bot.store.models import Override
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import POST_MERGE, PRE_MERGE, STAGES, TABLE, edit

TRITON = "{name: H100-Triton, platform: h100, list: l0_h100"


def with_keys(keys, stage=TRITON, table=STAGES):
    return {TABLE: table.replace(stage, f"{stage}, {keys}")}


@pytest.mark.parametrize(
    ("files", "key", "value"),
    [
        (with_keys("setup: make"), "setup", "make"),
        (with_keys("env: {A: b}"), "env", {"A": "b"}),
        (with_keys("args: [--runxfail]"), "args", ("--runxfail",)),
        (with_keys("python: /opt/new/bin/python"), "python", "/opt/new/bin/python"),
        (with_keys("needs: []"), "needs", ()),
        (with_keys("image: 'cuda:13'", "h100: {gpu: H100"), "image", "cuda:13"),
    ],
)
def test_an_edit_runs_at_once_and_is_an_override(repo, bot, executor, files, key, value):
    repo.permissions["lead"] = "write"
    bot.configure(override_users="lead")
    pr = repo.open_pull_request(files)
    pr.comment("/bot run")

    job = executor.job_of("H100-Triton-1")
    assert (getattr(job, key), job.python_from_change) == (value, key == "python")
    assert f"`H100-Triton: {key}`" in pr.replies[-1]
    assert "after the merge" not in pr.replies[-1]
    assert (pr.status.state, bot.rows(Override)) == ("pending", [])

    pr.comment("/bot run", author="lead")
    (override,) = bot.rows(Override)
    assert (pr.status.state, override.who, f"H100-Triton: edited {key}" in override.reason) == (
        "success",
        "lead",
        True,
    )


def test_a_new_environment_reuses_nothing_on_its_platform(repo, bot, executor):
    bot.configure(post_merge_branches="main", audit_share=0)
    repo.push("main", edit("core"))
    executor.forget()
    repo.open_pull_request(with_keys("environment: v2", "h100: {gpu: H100")).comment("/bot run")
    assert set(executor.started) >= {*PRE_MERGE[3:], *POST_MERGE}
    assert {job.platform for job in executor.for_verdicts} == {"h100"}


def test_an_edited_stage_that_cannot_be_started_is_named(repo, bot, executor):
    bot.configure(post_merge_users="lead")
    pr = repo.open_pull_request(with_keys("setup: make", "{name: H100-PyTorch-Post-Merge, platform: h100"))
    pr.comment("/bot run")
    assert executor.started == PRE_MERGE
    assert "Edited stages that this run leaves out: `H100-PyTorch-Post-Merge: setup`" in pr.replies[-1]


def test_the_base_is_tried_with_its_own_settings(repo, executor):
    repo.push("main", with_keys("setup: make"))
    outcome = {"test_kernel.py": lambda spec, _: "passed" if spec.setup == "make" else "failed"}
    executor.outcomes = executor.base_outcomes = outcome
    pr = repo.open_pull_request(with_keys("setup: mkae"))
    pr.comment("/bot run")
    assert (pr.status.state, "`this_change`" in pr.replies[-1]) == ("failure", True)


def test_tests_that_edited_arguments_deselect_are_lost(repo, executor):
    def report(spec, entry):
        names = ["test_it"] if spec.args else ["test_it", "test_slow"]
        tests = tuple(TestReport(id=f"{entry.text}::{name}", outcome="passed") for name in names)
        return EntryReport(entry=entry.text, outcome="passed", tests=tests)

    executor.outcomes = executor.base_outcomes = {"test_kernel.py": report}
    pr = repo.open_pull_request(with_keys("args: [--strict-markers]"))
    pr.comment("/bot run")
    assert (pr.status.state, "test_kernel.py::test_slow" in pr.replies[-1]) == ("pending", True)


def test_what_a_stage_can_reach_comes_from_the_base(repo, executor):
    repo.push("main", with_keys("image: 'cuda:12'", "h100: {gpu: H100"))
    table = with_keys("mounts: [/data], executor: slurm, label: other", "h100: {gpu: H100")[TABLE]
    table = table.replace(TRITON, "{name: H100-Triton, platform: h100, run: 'true', borrow: [.env]")
    pr = repo.open_pull_request({TABLE: table})
    pr.comment("/bot run")

    job = executor.job_of("H100-Triton-1")
    assert (job.image, job.mounts, job.executor, job.label) == ("cuda:12", (), None, None)
    assert (job.run, job.borrow) == (None, ())
    assert "take effect after the merge: `platforms`" in pr.replies[-1]


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_confined_service_never_starts_the_changes_interpreter(repo, bot, executor, monkeypatch, sandbox):
    bot.configure(sandbox=sandbox)
    asked, support = set(), executor.support
    monkeypatch.setattr(executor, "support", lambda stage: asked.add(stage.python) or support(stage))
    repo.open_pull_request(with_keys("python: /opt/new/bin/python")).comment("/bot run")
    assert ("/opt/new/bin/python" in asked) != sandbox


@pytest.mark.parametrize(
    ("default", "named", "runs"), [("jenkins", "local", False), ("local", "jenkins", True)]
)
def test_an_outsider_needs_every_stage_on_jenkins(repo, bot, executor, default, named, runs):
    bot.configure(executor=default)
    table = STAGES.replace("cpu: {}", "cpu: {executor: jenkins}")
    repo.push("main", with_keys(f"executor: {named}", "h100: {gpu: H100", table))
    pr = repo.open_pull_request(edit("core"), author="stranger")
    pr.comment("/bot run")
    assert (bool(executor.started), "STAGEBOT_RUN_OUTSIDERS" in pr.replies[-1]) == (runs, not runs)
