"""The command in a reply, run as it stands."""

import shlex

import pytest

from bot.commands.errors import CommandError
from bot.commands.parsing import parse_arguments
from tests.bot.cli.checkout import Checkout, actions_of, outcomes_of
from tests.bot.cli.run.test_command import SMALL
from tests.bot.project import CPU_LIST, TABLE, listing

STAGES = """\
version: 1
platforms: {cpu: {}}
stages:
  - name: CPU-PyTorch
    platform: cpu
    list: l0_cpu
    setup: echo 1 > made.txt
    env: {MODE: "2"}
    args: [-o, junit_suite_name=3]
"""
TESTS = """\
import os
from lib import core
def test_it(pytestconfig):
    open(os.environ["RUNS"], "a").write("test_it ")
    settings = open("made.txt").read().strip() + os.environ["MODE"] + pytestconfig.getini("junit_suite_name")
    assert settings != core.REFUSED
def test_it_slowly():
    open(os.environ["RUNS"], "a").write("test_it_slowly ")
"""
WHOLE_SUITE = {CPU_LIST: listing("l0_cpu", ({}, ["."]))}


def command_in(done):
    commands = [line for line in done.stdout.splitlines() if line.startswith("stagebot run ")]
    assert commands, done.stdout + done.stderr
    return shlex.split(commands[0])[1:]


def test_it_runs_that_test_alone_and_once_with_the_stages_settings(tmp_path, monkeypatch):
    runs = tmp_path / "runs"
    monkeypatch.setenv("RUNS", str(runs))
    other = "import os\nopen(os.environ['RUNS'], 'a').write('import ')\ndef test_other(): pass\n"
    files = {"tests/test_core.py": TESTS, "tests/test_other.py": other, "lib/core.py": "REFUSED = ''\n"}
    checkout = Checkout(tmp_path, SMALL | WHOLE_SUITE | files | {TABLE: STAGES})
    checkout.branch("topic", {"lib/core.py": "REFUSED = '123'\n"})
    command = command_in(checkout.stagebot("run"))
    runs.unlink()

    again = checkout.stagebot(*command)
    assert (again.returncode, runs.read_text()) == (1, "test_it ")
    assert ">       assert settings != core.REFUSED\nE " in again.stdout
    assert "To waive it" not in again.stdout and "To reproduce it" not in again.stdout


def test_a_pass_is_never_reused_and_counts_for_no_entry(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    assert checkout.json("run", "--test", "test_core.py", "--once", status=0)["gate"] == "pending"
    assert actions_of(checkout.json("plan", "--test", "test_core.py", "--once", status=0)) == {"run"}
    assert actions_of(checkout.json("plan", status=0)) == {"run"}


@pytest.mark.parametrize(
    ("flags", "mistake"), [("--once", "needs_flag"), ("--once --test a --repeat 2", "conflict")]
)
def test_once_needs_a_test_and_cannot_be_repeated(flags, mistake):
    with pytest.raises(CommandError) as refused:
        parse_arguments(["run", *flags.split()])
    assert refused.value.kind == mistake


@pytest.mark.slow
@pytest.mark.parametrize("polluter", ["test_a.py", "test_b.py"], ids=["another file", "the same file"])
def test_it_reproduces_a_failure_that_needs_an_earlier_test(tmp_path, polluter):
    victim = "def test_victim(): assert not core.STATE\n"
    files = {"tests/test_a.py": "from lib import core\n", "tests/test_b.py": "from lib import core\n"}
    files[f"tests/{polluter}"] += "def test_polluter(): core.touch()\n"
    files["tests/test_b.py"] += victim
    library = "STATE = []\ndef touch(): {}\n"
    files |= {"tests/test_core.py": "", "lib/core.py": library.format("pass")}
    checkout = Checkout(tmp_path, SMALL | WHOLE_SUITE | files)
    checkout.branch("topic", {"lib/core.py": library.format("STATE.append(1)")})
    again = checkout.json(*command_in(checkout.stagebot("run")), status=1)
    assert outcomes_of(again)["test_b.py::test_victim"][0] == "failed"


@pytest.mark.slow
def test_it_reproduces_a_failure_of_the_merge_after_the_base_has_moved_again(tmp_path):
    checkout = Checkout(
        tmp_path, SMALL | {"tests/test_core.py": "def test_it(): pass\n", "lib/core.py": "A = 1\n"}
    )
    checkout.branch("topic", {"lib/core.py": "B = 1\n"})

    def on_main(test):
        checkout.git("switch", "--quiet", "main")
        checkout.commit({"tests/test_core.py": test})
        checkout.git("switch", "--quiet", "topic")

    on_main("from lib import core\ndef test_it(): assert core.A\n")
    command = command_in(checkout.stagebot("run", "--merge"))
    on_main("def test_it(): pass\n")
    assert outcomes_of(checkout.json(*command, status=1))["test_core.py::test_it"][0] == "failed"
