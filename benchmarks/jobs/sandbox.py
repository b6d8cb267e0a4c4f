"""What the sandbox adds to a job: `python -m benchmarks.jobs.sandbox`.

The same one-test job runs with and without it, in turns.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.jobs.running import commit_all, seconds_for_job
from pipelines.executors.local import LocalExecutor
from pipelines.executors.sandbox import Sandbox
from pipelines.worker.protocol.spec_and_report import EntrySpec

TARGET_SECONDS = 0.2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        home, project = Path(scratch, "home"), Path(scratch, "project")
        sandbox = Sandbox(home)
        if problem := sandbox.problem(os.environ):
            sys.exit(problem)
        (project / "tests").mkdir(parents=True)
        (project / "tests/test_a.py").write_text("def test_a():\n    pass\n")
        commit, entries = commit_all(project), (EntrySpec(text="test_a.py", targets=("test_a.py",)),)
        executors = LocalExecutor(home), LocalExecutor(home, sandbox=sandbox)
        # The first round, which copies and compiles the worker, is left out.
        _, *times = (
            [seconds_for_job(executor, project, commit, entries=entries) for executor in executors]
            for _ in range(rounds + 1)
        )
    without, within = map(median, zip(*times, strict=True))
    met = within - without <= TARGET_SECONDS
    print("| Without | In the sandbox | Added | Target |\n|---|---|---|---|")
    verdict = f"{TARGET_SECONDS} s: {'met' if met else 'MISSED'}"
    print(f"| {without:.2f} s | {within:.2f} s | {within - without:.2f} s | {verdict} |")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
