"""What a red run costs over a green one, in CPU time.

Run `python -m benchmarks.planning.red_run CHECKOUT FILE OLD NEW`.

The checkout must be ready for `stagebot run`, on its base branch. Each round runs the working tree twice:
with a comment added to FILE, and with OLD replaced by NEW there. FILE is put back afterwards.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from pipelines.worker.workspace.processes import adopt_orphans

TARGET = 2.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    for name in ("file", "old", "new"):
        parser.add_argument(name)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    file = args.checkout / args.file
    source = file.read_text()
    if source.count(args.old) != 1:
        sys.exit(f"{file} must hold {args.old!r} once")
    # Jobs are detached, and their time counts only if this process reaps them.
    adopt_orphans()

    green, red, failures = [], [], 0
    with tempfile.TemporaryDirectory() as home:
        try:
            for number in range(args.rounds + 1):
                file.write_text(f"{source}# {number}\n")
                green.append(_run(args.checkout, home, "success")[0])
                file.write_text(f"{source.replace(args.old, args.new)}# {number}\n")
                seconds, failures = _run(args.checkout, home, "failure")
                red.append(seconds)
        finally:
            file.write_text(source)
    # The first green run also makes the database and collects the base, which would flatter the ratio.
    ratio = median(red[1:]) / median(green[1:])
    print(f"green {median(green[1:]):.1f} s; red {median(red[1:]):.1f} s, with {failures} failures")
    print(f"{ratio:.2f} times; the target is {TARGET}")
    return ratio > TARGET


def _run(checkout: Path, home: str, gate: str) -> tuple[float, int]:
    """Return the CPU seconds of one run with all its jobs, and the number of failed tests."""
    before = _cpu_seconds()
    variables = {**os.environ, "STAGEBOT_HOME": home, "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "bot", "run", "--json"]
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    document = json.loads(done.stdout)
    if document.get("gate") != gate:
        sys.exit(f"the gate should be {gate}:\n{done.stderr}")
    outcomes = [test["outcome"] for stage in document["stages"] for test in stage["tests"]]
    return _cpu_seconds() - before, outcomes.count("failed")


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    sys.exit(main())
