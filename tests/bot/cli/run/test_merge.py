"""A terminal tests the working tree, and with `--merge` its merge into the base."""

import pytest

from tests.bot.cli.checkout import Checkout, outcomes_of
from tests.bot.project import TABLE, listing

FILES = {
    TABLE: "version: 1\nplatforms: {cpu: {}}\nstages: [{name: CPU-Tests, platform: cpu, list: l0}]\n",
    "test_lists/test-db/l0.yml": listing("l0", ({}, ["test_a.py"])),
    "lib.py": "old = 1\n",
    "tests/test_a.py": "def test_a():\n    pass\n",
}


@pytest.fixture
def checkout(tmp_path):
    """The base has renamed what the working tree has begun to use."""
    checkout = Checkout(tmp_path, FILES)
    checkout.git("branch", "topic")
    checkout.commit({"lib.py": "new = 1\n"})
    checkout.git("switch", "--quiet", "topic")
    checkout.write({"tests/test_a.py": "import lib\n\ndef test_a():\n    assert lib.old\n"})
    return checkout


@pytest.mark.slow
def test_only_the_merge_fails_and_the_working_tree_is_left_alone(checkout):
    before, base = checkout.git("status", "--porcelain"), checkout.git("rev-parse", "main").strip()
    assert checkout.json("run", status=0)["gate"] == "success"

    merged = checkout.json("run", "--merge", "--base", base, status=1, STAGEBOT_RETRY_MINUTES="0")

    assert outcomes_of(merged) == {"test_a.py::test_a": ("failed", "this_change")}
    assert (checkout.git("status", "--porcelain"), (checkout.path / "lib.py").read_text()) == (
        before,
        "old = 1\n",
    )


def test_a_conflict_is_named(checkout):
    checkout.write({"lib.py": "other = 1\n"})
    done = checkout.stagebot("run", "--merge")
    assert (done.returncode, "conflicts with `main`" in done.stderr, "lib.py" in done.stderr) == (
        2,
        True,
        True,
    )
