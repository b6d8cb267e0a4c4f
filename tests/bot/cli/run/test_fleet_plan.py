"""`plan` on a machine without GPUs."""

from tests.bot.cli.checkout import Checkout
from tests.bot.project import TABLE, listing

STAGES = """\
version: 1
platforms:
  big: {gpu: GB300, cpu: aarch64}
stages:
  - {name: GB300-8_GPUs-2_Nodes, platform: big, list: l0, shards: 2}
"""


def test_plan_shows_what_the_fleet_would_run(tmp_path):
    files = {
        TABLE: STAGES,
        "test_lists/test-db/l0.yml": listing("l0", ({}, ["test_a.py", "test_b.py", "test_c.py"])),
        **{f"tests/test_{name}.py": "def test_it(): pass\n" for name in "abc"},
    }
    shown = Checkout(tmp_path, files).stagebot("plan", "--stage-list", "GB300*")

    assert shown.returncode == 0
    assert "cannot run here; elsewhere 2 entries to run" in shown.stdout
    assert "Nothing can run here." in shown.stdout
    assert "2 jobs with 3 entries, on 1 platform and 16 GPUs." in shown.stdout
