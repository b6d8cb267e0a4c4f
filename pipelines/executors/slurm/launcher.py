"""The script that Slurm starts on the job's first node: `launcher.py WORKER OUTPUT WORKSPACE RECORDS`.

It runs the worker at most once, even if the job was submitted twice. It is copied beside the job's records,
and needs only the standard library and the shipped worker. If RECORDS is not OUTPUT, the job is confined.
"""

import json
import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from types import ModuleType

SPEC_FILE = "spec.json"
# Written by the launcher: which Slurm job runs the worker, and that its processes are gone.
START_FILE = ".claim.json"
EXIT_FILE = ".exit.json"
# Written by the executor: that the job must stop, and that its output is final.
STOP_FILE = ".stop.json"
ENDED_FILE = ".ended"

# How long a worker has to end by itself once it is stopped.
GRACE_SECONDS = 15

_POLL_SECONDS = 0.5
_KILL_SECONDS = 60


def main(script: Path, output: Path, workspace: Path, records: Path) -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: signals.append(received))
    if _names(records) & {STOP_FILE, ENDED_FILE} or not _record_start(records):
        return 0
    package = sys.modules["stagebot-worker"] = ModuleType("stagebot-worker")
    package.__path__ = [str(script.parent)]
    atomic_write = import_module("stagebot-worker.atomic_write")
    processes = import_module("stagebot-worker.workspace.processes")
    processes.adopt_orphans()
    role = "job" if records == output else "confine"
    worker = subprocess.Popen(
        [sys.executable, "-I", "-S", script, role, records / SPEC_FILE, output, workspace],
        cwd=output,
        env=_variables(),
        start_new_session=True,
    )
    _watch(worker, records, signals)
    processes.kill_all(lambda: processes.descendants(os.getpid()), seconds=_KILL_SECONDS)
    record = json.dumps({"version": 1, "signalled": bool(signals)})
    atomic_write.write_atomically(records / EXIT_FILE, record)
    return 0 if worker.returncode == 0 else 1


def _record_start(records: Path) -> bool:
    start = {"version": 1, "id": int(os.environ["SLURM_JOB_ID"]), "node": os.environ["SLURMD_NODENAME"]}
    try:
        with (records / START_FILE).open("x") as file:
            json.dump(start, file)
    except FileExistsError:
        return False
    return True


def _variables() -> dict[str, str]:
    variables = dict(os.environ)
    # Without cgroups, a job that was given no GPU would see those of the others.
    if "SLURM_JOB_GPUS" not in variables:
        variables.setdefault("CUDA_VISIBLE_DEVICES", "")
    variables.setdefault("OMP_NUM_THREADS", variables.get("SLURM_CPUS_ON_NODE", "1"))
    return variables


def _watch(worker: "subprocess.Popen[bytes]", records: Path, signals: list[int]) -> None:
    """Return when the worker has ended, or must be killed."""
    stopped = None
    while True:
        try:
            worker.wait(_POLL_SECONDS)
        except subprocess.TimeoutExpired:
            names = _names(records)
        else:
            return
        if stopped is None and (signals or STOP_FILE in names):
            stopped = time.monotonic()
            worker.terminate()
        if ENDED_FILE in names or (stopped is not None and time.monotonic() > stopped + GRACE_SECONDS):
            return


def _names(records: Path) -> set[str]:
    """List the folder. A lookup by name could get a stale "not found" from NFS's cache."""
    try:
        return {path.name for path in records.iterdir()}
    except FileNotFoundError:
        return {ENDED_FILE}
    except OSError:
        return set()


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
