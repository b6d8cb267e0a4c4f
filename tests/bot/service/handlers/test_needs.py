"""A stage gets, waits for and is blocked by only the builds that it needs."""

import pytest

from tests.bot.project import TABLE, edit

STAGES = """\
version: 1
platforms:
  x86: {cpu: x86_64}
  arm: {cpu: aarch64}
stages:
  - {name: Build-x86, kind: build, platform: x86, run: make, artifacts: [lib.so]}
  - {name: Build-arm, kind: build, platform: arm, run: make, artifacts: [lib.so]}
  - {name: Lint-arm, kind: build, platform: arm, run: make lint}
  - {name: Test-x86, platform: x86, run: make test}
  - {name: Test-arm, platform: arm, run: make test}
  - {name: Cross, platform: x86, run: make emulate, needs: [Build-arm]}
  - {name: Docs, platform: x86, run: make docs, needs: []}
"""


@pytest.fixture
def pr(repo):
    repo.push("main", {TABLE: STAGES})
    return repo.open_pull_request(edit("core"))


def test_a_stage_starts_when_its_builds_have_passed_and_gets_their_artifacts(pr, bot, executor):
    executor.hold()
    pr.comment("/bot run")
    assert set(executor.running) == {"Build-x86", "Build-arm", "Lint-arm", "Docs"}

    executor.end("Build-arm")
    bot.settle()
    assert set(executor.running) == {"Build-x86", "Lint-arm", "Docs", "Cross"}

    executor.release()
    bot.settle()
    x86, arm = executor.job_of("Build-x86").id, executor.job_of("Build-arm").id
    needs = [executor.job_of(stage).needs for stage in ("Test-x86", "Test-arm", "Cross", "Docs")]
    assert needs == [(x86,), (arm,), (arm,), ()] and pr.status.state == "success"


@pytest.mark.parametrize(
    ("broken", "tested"),
    [("Build-arm", {"Test-x86", "Docs"}), ("Lint-arm", {"Test-x86", "Cross", "Docs"})],
)
def test_a_failed_build_blocks_only_the_stages_that_need_it(pr, executor, broken, tested):
    executor.outcomes[broken] = "failed"
    pr.comment("/bot run --disable-fail-fast")
    assert set(executor.started) == {"Build-x86", "Build-arm", "Lint-arm", *tested}
    assert pr.status.state == "failure"


def test_a_named_stage_brings_only_its_builds(pr, executor):
    pr.comment("/bot run --stage-list Cross")
    assert executor.started == ["Build-arm", "Cross"]


def test_a_stage_cannot_run_where_a_build_that_it_names_cannot(pr, executor):
    executor.missing_platforms.add("arm")
    pr.comment("/bot run")
    assert set(executor.started) == {"Build-x86", "Test-x86", "Docs"}
    assert "it needs Build-arm, and " in pr.replies[-1] and pr.status.state == "pending"
