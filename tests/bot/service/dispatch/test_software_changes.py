"""A driver or package set that changes on Jenkins agents or Slurm nodes ends the reuse of older results."""

import pytest

from pipelines.worker.protocol.spec_and_report import Machine
from tests.bot.project import FILES, TABLE, listing
from tests.bot.service_harness import REPOSITORY

STAGES = """\
version: 1
platforms:
  h100: {gpu: H100, sm: 90}
  b200: {gpu: B200, sm: 100}
stages:
  - {name: One, platform: h100, run: one}
  - {name: Two, platform: h100, run: two}
  - {name: Three, platform: h100, run: three, python: /opt/other/bin/python}
  - {name: Far, platform: b200, list: l0_b200}
"""


@pytest.fixture
def repo(github, bot):
    bot.configure(executor="slurm")
    files = {name: text for name, text in FILES.items() if not name.startswith("test_lists/test-db")}
    lists = {"test_lists/test-db/l0_b200.yml": listing("l0_b200", ({}, ["test_core.py"]))}
    return github.create_repository(REPOSITORY, files | lists | {TABLE: STAGES})


class Fleet:
    def __init__(self, bot, pr, executor):
        self._bot, self._pr, self._executor = bot, pr, executor
        executor.hold()

    def start(self, *stages):
        self._pr.comment(f'/bot run --stage-list "{",".join(stages)}" --disable-reuse-test')

    def end(self, stage, node, *, driver="570", software="torch 2.9", seconds=0):
        self._bot.clock.advance(minutes=1)
        spec = self._executor.job_of(stage)
        machine = Machine(node=node, sm=spec.sm, driver=driver, software=software)
        self._executor.end(stage, machine=machine, seconds=seconds)
        self._bot.settle()

    def run(self, stage, node, **reported):
        self.start(stage)
        self.end(stage, node, **reported)

    def reused(self):
        """Return the stages for which a plain run starts no job."""
        self._executor.forget()
        self._pr.comment("/bot run")
        started = {stage.partition("-")[0] for stage in self._executor.started}
        self._pr.comment("/bot kill")
        return {"One", "Two", "Three", "Far"} - started


@pytest.fixture
def fleet(bot, pr, executor):
    return Fleet(bot, pr, executor)


@pytest.mark.parametrize(
    ("node", "change", "reused"),
    [("a", {"driver": "580"}, set()), ("never seen", {"software": "torch 3"}, {"Three"})],
)
def test_a_change_ends_reuse_for_what_shares_that_software(fleet, change, reused, node):
    fleet.run("One", "a")
    fleet.run("Three", "b", software="other packages")
    fleet.run("Far-1", "c")
    fleet.run("Two", node, **change)

    assert fleet.reused() == reused | {"Two", "Far"}


def test_machines_that_differ_for_good_keep_their_results(fleet):
    fleet.run("One", "a")
    fleet.run("Two", "b", driver="580")
    for node, driver in [("a", "570"), ("new", "570")]:
        fleet.run("One", node, driver=driver)
        fleet.run("Three", f"{node}-neighbour", driver="580")

    assert fleet.reused() == {"One", "Two", "Three"}


def test_an_upgrade_to_what_another_machine_has_ends_only_the_old_versions_results(fleet):
    fleet.start("One", "Two")
    fleet.end("One", "a")
    fleet.end("Two", "b", driver="580", seconds=120)
    assert fleet.reused() == {"One", "Two"}
    fleet.run("Three", "a", driver="580")

    assert fleet.reused() == {"Two", "Three"}


def test_a_long_job_from_before_the_upgrade_is_no_change_back(fleet):
    fleet.start("One", "Two")
    fleet.end("Two", "a", software="torch 3")
    fleet.end("One", "a", seconds=120)

    assert fleet.reused() == {"Two"}


def test_a_green_gate_stays_green(fleet, pr, bot, executor):
    pr.comment("/bot run")
    for stage in ("One", "Two", "Three"):
        fleet.end(stage, "a", driver="570" if stage == "One" else "580")
    executor.release()
    bot.settle()

    assert pr.status.state == "success"


def test_local_jobs_are_left_to_their_fingerprints(fleet, bot):
    bot.configure(executor="local")
    fleet.run("One", "a")
    fleet.run("Two", "a", driver="580")

    assert fleet.reused() == {"One", "Two"}
