from tests.bot.project import STAGES, TABLE, edit


def test_a_named_test_brings_only_the_builds_that_its_stages_need(repo, executor):
    arm = "  - {name: Build-arm, kind: build, platform: arm, run: make, artifacts: [x.so]}\n"
    table = STAGES.replace("stages:\n", f"  arm: {{cpu: aarch64}}\nstages:\n{arm}")
    repo.push("main", {TABLE: table})
    repo.open_pull_request(edit("core")).comment("/bot run --test test_moe.py")

    assert "CPU-Build" in executor.started and "Build-arm" not in executor.started
