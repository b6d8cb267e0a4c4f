"""What a person sees in a real terminal: progress, the reply, `logs` and `history`."""

import re

import pytest

from tests.bot.cli.checkout import Checkout
from tests.bot.cli.run.test_command import SMALL
from tests.bot.cli.terminal_session import TerminalSession

MESSAGE = "[red]a[/red] **b** :smile: <i>c</i> &amp; `d`"
# Each run of the test waits until the terminal has shown it.
TESTS = """\
import os, pathlib, time
from lib import core
def test_first(): pass
def test_with_a_name_long_enough_that_its_command_needs_two_lines():
    folder = pathlib.Path({folder!r})
    while not any(folder.iterdir()):
        time.sleep(0.02)
    if (folder / "one").exists():
        (folder / "one").unlink()
    print("\\x1b]0;a new title\\x07\\x1b[2J")
    core.check()
"""
BROKEN = f"def check():\n    raise ValueError({MESSAGE!r} + '\\x1b]0;a new title\\x07')\n"
TEST = "test_core.py::test_with_a_name_long_enough_that_its_command_needs_two_lines"


@pytest.fixture(scope="module")
def red_run(tmp_path_factory):
    """A checkout with one failure, and the terminal in which it ran."""
    folder, permits = tmp_path_factory.mktemp("terminal"), tmp_path_factory.mktemp("permits")
    files = {"tests/test_core.py": TESTS.format(folder=str(permits)), "lib/core.py": "def check(): pass\n"}
    checkout = Checkout(folder, SMALL | files)
    checkout.branch("topic", {"lib/core.py": BROKEN})
    with TerminalSession(checkout, "run", columns=100) as session:
        for step in (
            r"0 of 1 done, testing 50%",
            r"retry 1 \(1 test\)",
            r"retry 2 \(1 test alone",
        ):
            session.wait_for(rf"CPU-PyTorch-1 +running .*{step}")
            (permits / "one").touch()
        session.wait_for("CPU-PyTorch-1 on the base +(running|waiting) +to find the cause")
        (permits / "all").touch()
        assert session.finish() == 1
    return checkout, session


def shown_by(checkout, *words, columns=80):
    with TerminalSession(checkout, *words, columns=columns) as session:
        session.finish()
    return session


def test_the_reply_is_rendered_and_a_tests_text_stays_text(red_run):
    _, session = red_run
    reply = session.text[session.text.index("completed with state") :]
    assert "This change broke it (this_change, 1 failure) in CPU-PyTorch-1." in reply
    assert f"  lib/core.py:2 in {TEST}\n    ValueError: {MESSAGE}" in reply
    assert f"\nstagebot run --stage-list CPU-PyTorch --test {TEST} --once\n" in reply
    assert re.search(r"\nCPU-PyTorch-1 +failed +1 failed, 1 passed", reply)
    assert not re.search(r"\*\*|`|\| ---", reply.replace(MESSAGE, ""))
    assert b"\x1b[1;31mFAILURE" in session.raw and b"\x1b]" not in session.raw
    assert "CPU-PyTorch-1: running" not in session.text


def test_a_pipe_gets_markdown_even_if_colours_are_forced(red_run):
    piped = red_run[0].stagebot("status", FORCE_COLOR="1").stdout
    assert "**This change broke it**" in piped and "\x1b" not in piped


def test_a_refusal_is_rendered(red_run):
    assert "Did you mean stagebot run?" in shown_by(red_run[0], "rnu").text


def test_logs_shows_the_failed_job_without_its_escape_codes(red_run):
    session = shown_by(red_run[0], "logs")
    assert session.text.startswith("==> CPU-PyTorch-1 of pipeline 1 <==\n[stagebot] ")
    assert "a new title" in session.text and b"\x1b" not in session.raw


def test_history_is_a_table(red_run):
    text = shown_by(red_run[0], "history", f"tests/{TEST}", columns=160).text
    assert text.startswith(f"{TEST}: 1 failed in the last 1 run.")
    assert re.search(r" 1 +topic +\w{7} +cpu +failed +[\d.]+ +ValueError: " + re.escape(MESSAGE), text)
