"""What `stagebot run` costs over plain pytest when nothing can be reused.

Run `python -m benchmarks.planning.overhead`.

Each suite is generated and set up by `stagebot init`. Before every run a module is edited, which voids all
results. A job works in a fresh checkout, so the baseline is pytest in one too, as in any CI. The column
beside it is pytest run again in place, where it finds the test files already compiled.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

FACTOR, ALLOWANCE_SECONDS = 1.1, 2.0
# Files, test functions in each, and each test's work in loop turns.
SUITES = {"short": (4, 5, 1000), "thousands": (100, 50, 20_000)}

_STAGEBOT = [sys.executable, "-m", "bot"]
_PYTEST = [sys.executable, "-m", "pytest"]
_LIBRARY = "def total(count):\n    return sum(number for number in range(count))\n"
_TEST = "\n\ndef test_{number}():\n    assert total({count}) == {total}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--suite", choices=SUITES, action="append")
    args = parser.parse_args()
    print("| Tests | pytest | `stagebot run` | Target | pytest, compiled already |\n|---|---|---|---|---|")
    met = True
    for name in args.suite or SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            tests, plain, ours, again = _measure(Path(scratch), *SUITES[name], rounds=args.rounds)
        target = FACTOR * plain + ALLOWANCE_SECONDS
        met &= ours <= target
        verdict = "met" if ours <= target else "MISSED"
        print(f"| {tests:,} | {plain:.2f} s | {ours:.2f} s | {target:.2f} s: {verdict} | {again:.2f} s |")
    return 0 if met else 1


def _measure(
    scratch: Path, files: int, functions: int, work: int, *, rounds: int
) -> tuple[int, float, float, float]:
    """Return the number of tests, and the median seconds of pytest, stagebot and pytest once more."""
    root, tests = scratch / "project", files * functions
    _write_suite(root, files, functions, work)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("STAGEBOT_")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables |= {"STAGEBOT_HOME": str(scratch / "home"), "CUDA_VISIBLE_DEVICES": ""}

    def timed(*command: str) -> tuple[float, str]:
        started = time.perf_counter()
        done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - started, done.stdout

    timed("git", "init", "--quiet")
    timed(*_STAGEBOT, "init", "--python", sys.executable)
    timed("git", "add", "--all")
    timed(
        "git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost", "commit", "-qm", "Start"
    )
    # This makes the database, which happens once on a machine.
    timed(*_STAGEBOT, "plan")
    times = []
    for number in range(rounds):
        (root / "library.py").write_text(f"{_LIBRARY}# {number}\n")
        for compiled in list(root.rglob("__pycache__")):
            shutil.rmtree(compiled)
        plain, summary = timed(*_PYTEST)
        ours, report = timed(*_STAGEBOT, "run", "--json")
        again, _ = timed(*_PYTEST)
        (stage,) = json.loads(report)["stages"]
        passed = sum(test["outcome"] == "passed" for test in stage["tests"])
        ran = {entry["action"] for entry in stage["entries"]} == {"run"}
        if not (ran and passed == tests and re.search(rf"\b{tests} passed", summary)):
            sys.exit(f"the two did not both run all {tests} tests")
        times.append((plain, ours, again))
    plain, ours, again = map(median, zip(*times, strict=True))
    return tests, plain, ours, again


def _write_suite(root: Path, files: int, functions: int, work: int) -> None:
    (root / "tests").mkdir(parents=True)
    (root / "library.py").write_text(_LIBRARY)
    counts = range(work, work + functions)
    tests = "".join(_TEST.format(number=n, count=c, total=c * (c - 1) // 2) for n, c in enumerate(counts))
    for number in range(files):
        (root / "tests" / f"test_{number}.py").write_text(f"from library import total\n{tests}")


if __name__ == "__main__":
    sys.exit(main())
