"""Keeps a workspace open for `--debug` after its job has given its nodes back."""

import shlex
import subprocess
import sys
import threading
from pathlib import Path

from pipelines.executors.slurm.folder import Ticket
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.workspace.folder import START_SCRIPT, seconds_left

# `enter` restores the job's variables, but its allocation and GPUs are someone else's by now.
_SCRIPT = """\
here=$(dirname "$0")
if [ "$1" != --allocated ]; then
  mapfile -d '' request < "$here/request"
  [ -t 0 ] && request+=(--pty)
  exec srun "${request[@]}" "$@" bash "$0" --allocated
fi
allocation=$(declare -p "${!SLURM@}" CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL 2>/dev/null)
exec sh "$here/enter" -c '
  unset "${!SLURM@}" GPU_DEVICE_ORDINAL
  export CUDA_VISIBLE_DEVICES=
  eval "$1"
  exec bash --noprofile --norc' bash "$allocation"
"""


def open_for_debugging(workspace: Path, ticket: Ticket) -> str | None:
    """Give the command that opens a shell in a kept workspace, on a node like the job's."""
    if not seconds_left(workspace):
        return None
    write_atomically(workspace / "request", "".join(f"{word}\0" for word in ticket.shell_arguments))
    write_atomically(workspace / "debug", _SCRIPT)
    # The worker's own timer died with the job.
    timer = subprocess.Popen(
        [sys.executable, "-I", "-S", START_SCRIPT, "expire", workspace],
        cwd="/",
        env={},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=timer.wait, daemon=True).start()
    return shlex.join(["bash", str(workspace / "debug")])
