"""Runs a job's worker in its sandbox or image, passes on a stop signal, and cleans up after it.

The job can write to its output folder. So what this reads, the spec and the launch record, is elsewhere.
"""

import compileall
import contextlib
import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ..atomic_write import write_atomically
from ..errors import InfrastructureError, JobError
from ..one_line_errors import describe_exit, find_error_line, first_line
from ..protocol.codec import ReportError, from_plain, read_report, spec_from_json, to_json, write_report
from ..protocol.spec_and_report import LOG_FILE, STOPPED, JobReport, JobSpec
from ..workspace.borrowed_files import is_working_tree
from ..workspace.folder import START_SCRIPT, keep_for, remove
from ..workspace.processes import MARK_PREFIX, adopt_orphans, descendants, kill_all
from .apptainer import image_command, image_problem
from .bubblewrap import sandbox_command
from .job_view import HOME, TMP, WORK, JobView, mount_problem

# Written beside the spec by the executor: a JSON list of stagebot's home and its secret files.
HIDDEN_FILE = "hidden.json"

_LAUNCH_FILE = "launch.json"
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_KILL_SECONDS = 60
_ERROR_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class _Launch:
    """All that is needed to enter the job's sandbox, now or for `--debug`."""

    spec: JobSpec
    spec_file: str
    output: str
    hidden: tuple[str, ...]
    variables: dict[str, str]


def run_confined(spec_file: Path, output: Path, workspace: Path) -> None:
    spec = spec_from_json(spec_file.read_text(encoding="utf-8"))
    hidden = tuple(json.loads(spec_file.with_name(HIDDEN_FILE).read_bytes()))
    output, workspace = output.resolve(), workspace.resolve()
    launch = _Launch(
        spec=spec, spec_file=str(spec_file), output=str(output), hidden=hidden, variables=dict(os.environ)
    )
    with (output / LOG_FILE).open("a+b", buffering=0) as log:
        try:
            status = _run_worker(launch, workspace)
            log.seek(max(0, log.seek(0, os.SEEK_END) - _ERROR_BYTES))
            said = find_error_line(log.read(_ERROR_BYTES).decode(errors="replace"))
            failure: JobError = InfrastructureError(
                f"the job did not start in its {'image' if spec.image else 'sandbox'}: "
                f"{said or f'it {describe_exit(status)}'}"
            )
        except JobError as error:
            failure = error
            log.write(f"[stagebot] {error}\n".encode(errors="replace"))
    kept = False
    # Leave a damaged report as it is. Its reader gets the same error.
    with contextlib.suppress(ReportError):
        report = read_report(output)
        if report is None:
            machine_failed = isinstance(failure, InfrastructureError)
            report = JobReport(job=spec.id, commit=spec.commit, infrastructure=machine_failed)
            write_report(output, replace(report, error=first_line(str(failure))))
        elif report.debug_command:
            # The worker's own command would run the job's files outside the sandbox.
            kept = spec.debug_seconds > 0
            write_report(output, replace(report, debug_command=_keep(launch, workspace) if kept else None))
    if not kept:
        remove(workspace)


def enter(workspace: Path, *arguments: str) -> int:
    """Open a shell in a kept workspace, confined as its job was."""
    launch = from_plain(_Launch, json.loads((workspace / _LAUNCH_FILE).read_bytes()))
    prefix, variables = _confining(launch, workspace)
    command = [*prefix, "sh", str(workspace / WORK / "enter"), *arguments]
    variables["TERM"] = os.environ.get("TERM", "dumb")
    if not os.isatty(0):
        return subprocess.run(command, env=variables, start_new_session=True).returncode
    # The shell gets a terminal of its own. In the user's, the job's code could type commands.
    size = shutil.get_terminal_size()
    resized = ["sh", "-c", f'stty rows {size.lines} cols {size.columns}; exec "$@"', "sh", *command]
    os.environ.clear()
    os.environ.update(variables)
    return os.waitstatus_to_exitcode(pty.spawn(resized))


def _run_worker(launch: _Launch, workspace: Path) -> int:
    """Return the exit status once all the job's processes are gone."""
    stops: list[int] = []
    # No signal reaches into the sandbox, so the worker stops when its input is closed.
    reading, writing = os.pipe()
    line = os.fdopen(writing, "wb")

    def stop(number: int, _frame: object) -> None:
        stops.append(number)
        line.close()

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    adopt_orphans()
    workspace.mkdir(mode=0o700, parents=True)
    for name in (WORK, TMP, HOME, f"{WORK}/{TMP}", f"{WORK}/{HOME}"):
        (workspace / name).mkdir()
    # The worker's code is read-only inside, where every process would compile it anew.
    compileall.compile_dir(START_SCRIPT.parent, quiet=2)
    prefix, variables = _confining(launch, workspace)
    python = "python3" if launch.spec.image else sys.executable
    arguments = (START_SCRIPT.resolve(), "confined", launch.spec_file, launch.output, workspace / WORK)
    with line:
        status = subprocess.run(
            [*prefix, python, "-I", "-S", *map(str, arguments)],
            env=variables,
            stdin=reading,
            start_new_session=True,
            preexec_fn=_ignore_stop_signals,
        ).returncode
    kill_all(lambda: descendants(os.getpid()), seconds=_KILL_SECONDS)
    if stops:
        raise JobError(STOPPED)
    return status


def _ignore_stop_signals() -> None:
    """Slurm signals every process. If bubblewrap died of that, the worker could not finish its report."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _confining(launch: _Launch, workspace: Path) -> tuple[list[str], dict[str, str]]:
    spec, output = launch.spec, Path(launch.output)
    hidden, mounts = tuple(map(Path, launch.hidden)), tuple(map(Path, spec.mounts))
    if problem := confinement_problem(spec.image, mounts, hidden):
        raise JobError(problem)
    if missing := [mount for mount in mounts if not os.path.exists(mount)]:  # noqa: PTH110
        raise InfrastructureError(f"the machine lacks {missing[0]}, which is in the platform's `mounts`")
    pythons = [sys.executable]
    if spec.python and spec.python.startswith("/") and not spec.python_from_change:
        pythons.append(spec.python)
    # As a mount of its own, the log cannot be replaced by a link, which Slurm would follow.
    writable = [output, output / LOG_FILE]
    if spec.compile_cache:
        writable.append(Path(spec.compile_cache))
        writable[-1].mkdir(parents=True, exist_ok=True)
    if spec.gpus:
        _load_cuda_driver()
    inputs = (Path(launch.spec_file), *_repository_folders(spec), *(output.with_name(n) for n in spec.needs))
    view = JobView(
        variables=launch.variables,
        hidden=hidden,
        mounts=mounts,
        interpreters=tuple(map(Path, pythons)),
        readable=(START_SCRIPT.resolve().parent, *inputs),
        writable=tuple(writable),
        workspace=workspace,
        has_gpus=spec.gpus > 0,
    )
    return image_command(view, spec.image) if spec.image else sandbox_command(view)


def confinement_problem(image: str | None, mounts: tuple[Path, ...], hidden: tuple[Path, ...]) -> str | None:
    """Return why no machine may give a job this image or these mounts, or None."""
    problems = [mount_problem(mount, hidden, can_mask=not image) for mount in mounts]
    return next(filter(None, [image and image_problem(image, hidden), *problems]), None)


def _repository_folders(spec: JobSpec) -> list[Path]:
    repository = Path(spec.local_repository)
    if not is_working_tree(repository):
        return [repository] if repository.is_absolute() else []
    # The objects of a git worktree are in the clone that it belongs to.
    command = ["git", "rev-parse", "--git-common-dir"]
    objects = subprocess.run(command, cwd=repository, capture_output=True, text=True).stdout.removesuffix(
        "\n"
    )
    return [repository, repository / objects]


def _load_cuda_driver() -> None:
    """After a reboot, CUDA's first user runs this setuid program, which cannot work in a sandbox."""
    if not Path("/dev/nvidia-uvm").exists() and (program := shutil.which("nvidia-modprobe")):
        subprocess.run([program, "--unified-memory", "--create-nvidia-device-file=0"])


def _keep(launch: _Launch, workspace: Path) -> str:
    """Keep the workspace, and return the command that opens a confined shell in it."""
    variables = {name: value for name, value in launch.variables.items() if not name.startswith(MARK_PREFIX)}
    write_atomically(workspace / _LAUNCH_FILE, to_json(replace(launch, variables=variables)))
    command = shlex.join(map(str, (sys.executable, "-I", "-S", START_SCRIPT, "enter", workspace)))
    write_atomically(workspace / "enter", f'exec {command} "$@"\n')
    keep_for(workspace, launch.spec.debug_seconds, gigabytes=launch.spec.workspace_gb, env=variables)
    return shlex.join(["sh", str(workspace / "enter")])
