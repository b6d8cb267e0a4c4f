"""In Chromium: the log of a job that really runs, on the fake Jenkins's Groovy and on a real Slurm."""

import pytest
from playwright.sync_api import expect

from bot.service import loops
from tests.bot.project import TABLE
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.bot.web.pages.browsing import bot_on_sqlite
from tests.pipelines.executors.jenkins.fixtures import controller, groovy  # noqa: F401
from tests.pipelines.executors.slurm.fixtures import shared_slurm_conf, slurm  # noqa: F401

pytestmark = pytest.mark.slow

# Each step waits for a file that the test makes.
STEPS = """\
step() {{ echo "step $(($1 + 0)) began"; until [ -e {gates}/$1 ]; do sleep 0.1; done; }}
step 1; step 2; echo "all $((1 + 1)) done"
"""
STAGES = """\
version: 1
platforms:
  cpu: {{mounts: [{gates}]}}
stages:
  - {{name: CPU-Sanity, kind: sanity, platform: cpu, run: sh steps.sh}}
"""


@pytest.fixture(params=["jenkins", "slurm"])
def executor(request, tmp_path):
    if request.param == "jenkins":
        return request.getfixturevalue("controller").executor(tmp_path / "home")
    return request.getfixturevalue("slurm")(tmp_path / "home")


@bot_on_sqlite
def test_an_open_log_follows_a_remote_job_and_ends_as_its_final_log(github, bot, live, readers, tmp_path):
    gates = tmp_path / "gates"
    gates.mkdir()
    files = {TABLE: STAGES.format(gates=gates), "steps.sh": STEPS.format(gates=gates)}
    github.create_repository(REPOSITORY, files).open_pull_request({"README.md": ""}).comment("/bot run")

    def clock():
        # The pages ask the executor for a log only every 2 seconds.
        bot.clock.advance(seconds=0.5)
        return bot.clock()

    both = readers(live.app(clock=clock))
    try:
        for reader in both:
            reader.open("/pipelines/1")
            reader.follow(reader.link("log", "#stages"))
        for step in "12":
            for reader in both:
                log = reader.page.locator("#log")
                wait_until(lambda: not loops.step(bot.context) and f"step {step} began" in log.text_content())  # noqa: B023
                assert reader.texts(".verdict") == ["running"]
                assert "all 2 done" not in log.text_content()
            (gates / step).touch()
    finally:
        for step in "12":
            (gates / step).touch()
        bot.finish()

    for reader in both:
        page = reader.page
        expect(page.locator(".verdict .state")).to_have_text("passed")
        final = page.request.get(f"{page.url}/log.txt").text()
        assert "all 2 done" in final
        assert page.locator("#log:not([data-follow])").text_content() == final
