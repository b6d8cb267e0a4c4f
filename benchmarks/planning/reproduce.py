"""What the command that reproduces one test costs over plain pytest, in elapsed time.

Run `python -m benchmarks.planning.reproduce CHECKOUT`.

The checkout must be ready for `stagebot run`, with a test that fails alone. The command is taken from the
reply to a full run. It is timed in a new home, as for an author who got the reply on GitHub.
"""

import argparse
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from pipelines.worker.protocol.tests_root import repository_path
from pipelines.worker.workspace.processes import adopt_orphans

TARGET_SECONDS = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--python", default=".venv/bin/python", help="the stage's, from the checkout")
    parser.add_argument("--tests-root", default=".", help="as in the stage table")
    parser.add_argument("--command", help="the reply's command, which saves the full run")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    # Jobs are detached, and their CPU time counts only if this process reaps them.
    adopt_orphans()
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    stagebot = [sys.executable, "-m", "bot"]

    with tempfile.TemporaryDirectory() as folder:
        variables = {
            **os.environ,
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "STAGEBOT_HOME": f"{folder}/full",
        }
        line = args.command or _command_in_reply([*stagebot, "run"], args.checkout, variables)
        words = shlex.split(line)[1:]
        test = repository_path(args.tests_root, words[words.index("--test") + 1])
        variables["STAGEBOT_HOME"] = f"{folder}/new"
        plain, ours = [], []
        for _ in range(args.rounds + 1):
            plain.append(_time([args.python, "-m", "pytest", test], args.checkout, os.environ))
            ours.append(_time([*stagebot, *words], args.checkout, variables))

    print(line)
    for column, clock in enumerate(("elapsed", "CPU")):
        baseline, first, later = (
            median(run[column] for run in runs) for runs in (plain[1:], ours[:1], ours[1:])
        )
        print(f"{clock}: pytest {baseline:.2f} s; stagebot {later:.2f} s, and {first:.2f} s in a new home")
    extra = median(seconds for seconds, _ in ours[1:]) - median(seconds for seconds, _ in plain[1:])
    print(f"{extra:.2f} s more than pytest; the target is {TARGET_SECONDS}")
    return extra > TARGET_SECONDS


def _command_in_reply(run: Sequence[str], checkout: Path, variables: Mapping[str, str]) -> str:
    reply = subprocess.run(run, cwd=checkout, env=variables, capture_output=True, text=True)
    for line in reply.stdout.splitlines():
        if line.startswith("stagebot run ") and "::" in line:
            return line
    sys.exit(f"no test fails alone:\n{reply.stdout}{reply.stderr}")


def _time(command: Sequence[str], checkout: Path, variables: Mapping[str, str]) -> tuple[float, float]:
    """Return the elapsed and the CPU seconds of a command in which a test must fail."""
    began, cpu_before = time.monotonic(), _cpu_seconds()
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
    seconds = time.monotonic() - began
    if done.returncode != 1 or "1 failed" not in done.stdout:
        sys.exit(f"one test should fail in {shlex.join(command)}:\n{done.stdout}{done.stderr}")
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return seconds, _cpu_seconds() - cpu_before


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    sys.exit(main())
