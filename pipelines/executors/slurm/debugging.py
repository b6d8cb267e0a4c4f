"""Keeps a workspace for `--debug` after Slurm has released the job's nodes."""

import shlex
from pathlib import Path

from pipelines.executors.slurm.job_folder import Submission
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.workspace.folder import seconds_left, start_expiry_timer

# `enter` restores the job's variables, so this replaces those that describe its old allocation.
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


def open_for_debugging(workspace: Path, submission: Submission) -> str | None:
    """Return the command that opens a shell in a kept workspace, on a node like the job's."""
    if not seconds_left(workspace):
        return None
    write_atomically(workspace / "request", "".join(f"{word}\0" for word in submission.shell_arguments))
    write_atomically(workspace / "debug", _SCRIPT)
    # The worker's own timer died with the job.
    start_expiry_timer(workspace, env={})
    return shlex.join(["bash", str(workspace / "debug")])
