"""What it costs that only equal sources share compiled kernels: `python -m benchmarks.jobs.compile_cache`.

It runs one entry of this project on a GPU, at three commits. After an edit to a document the cache is warm,
as one cache for all commits would be. After an edit to a source file, every kernel is compiled again.
"""

import argparse
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from benchmarks.jobs.running import commit_all, seconds_for_job
from pipelines.executors.local import LocalExecutor
from pipelines.executors.sandbox import Sandbox
from pipelines.worker.protocol.spec_and_report import EntrySpec
from tools.gpu_demo import project_files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entry", default="engine/models/test_nemotron_fp8.py -m gpu", help="%(default)s")
    parser.add_argument("--gpus", type=int, default=1, help="0 to rehearse with an entry for the CPU")
    parser.add_argument("--no-sandbox", action="store_true", help="run the jobs unconfined")
    options = parser.parse_args()
    target, *words = shlex.split(options.entry)
    entries = (EntrySpec(text=options.entry, targets=(target,), options=tuple(words)),)
    with tempfile.TemporaryDirectory() as scratch:
        home, project = Path(scratch, "home"), Path(scratch, "project")
        for name, file in project_files(Path(scratch)).items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, project / name)
        sandbox = Sandbox(home)
        problem = "--no-sandbox was given" if options.no_sandbox else sandbox.problem(os.environ)
        print(f"Without a sandbox, since {problem}" if problem else "In the sandbox")
        executor = LocalExecutor(home, sandbox=None if problem else sandbox)
        print("| Commit | Job | Kernels compiled |\n|---|---|---|")
        times, kernels = [], 0
        for title, edited in (
            ("The first", "a.md"),
            ("Edits a document", "b.md"),
            ("Edits a source", "c.py"),
        ):
            (project / edited).touch()
            times.append(
                seconds_for_job(executor, project, commit_all(project), entries=entries, gpus=options.gpus)
            )
            before, kernels = kernels, len(list(home.glob("compile-caches/**/*.cubin")))
            print(f"| {title} | {times[-1]:.1f} s | {kernels - before} |", flush=True)
    _, warm, cold = times
    print(
        f"\nThe rule adds {cold - warm:.1f} s to a job whose sources are new: {cold / warm:.2f} times as long"
    )


if __name__ == "__main__":
    main()
