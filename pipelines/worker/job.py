"""Runs a job's steps: check the GPUs, check out, place artifacts, set up, run, save artifacts."""

import contextlib
import functools
import hashlib
import os
import platform
import shutil
import signal
import threading
import time
import traceback
from pathlib import Path

from .errors import InfrastructureError, JobError, JobTimeoutError, StoppedError, WorkspaceTooLargeError
from .observing.recorder import InputRecorder
from .one_line_errors import describe_exit, find_error_line, first_line
from .protocol.codec import spec_from_json
from .protocol.cpu_names import architecture
from .protocol.input_records import COMMAND, SET_UP
from .protocol.outcomes import Attempt, apply_waivers, entry_report, failure, skipped_by_waiver
from .protocol.spec_and_report import LOG_FILE, EntrySpec, JobSpec, TestReport
from .supervisor.flake_rules import FlakeRules
from .supervisor.reporter import Reporter
from .supervisor.suite_runner import SuiteRunner
from .workspace.artifacts import place_artifacts, save_artifacts
from .workspace.borrowed_files import copy_borrowed
from .workspace.checkout import JobGit
from .workspace.clean_checkout import CleanCheckout
from .workspace.command_runner import CommandRunner
from .workspace.folder import Workspace, remove
from .workspace.installed_software import SoftwareInventory
from .workspace.interpreters import InterpreterError
from .workspace.log import JobLog
from .workspace.size_limit import SizeLimit
from .workspace.visible_gpus import visible_gpus

# Retries stop 5% before the job's time limit, since a job that times out loses its passes.
_RETRY_MARGIN = 0.05
# How often a job marks its compile cache as in use.
_TOUCH_SECONDS = 60


def run_job(spec_file: Path, output: Path, workspace: Path, *, stops_with_input: bool) -> None:
    """Run a job. Whatever happens, leave a report, a JUnit file and a log, and no running processes.

    With `stops_with_input`, the end of the standard input counts as a stop signal.
    """
    spec = spec_from_json(spec_file.read_text(encoding="utf-8"))
    output.mkdir(parents=True, exist_ok=True)
    runner = JobRunner(spec, output.resolve(), Workspace(workspace, spec))
    if stops_with_input:
        threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    runner.run()


def _stop_at_end_of_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


class JobRunner:
    def __init__(self, spec: JobSpec, output: Path, workspace: Workspace):
        self._spec = spec
        self._output = output
        self._workspace = workspace
        self._log = JobLog(output / LOG_FILE)
        self._reporter = Reporter(spec, output)
        self._size_limit = SizeLimit(workspace.folder, spec.workspace_gb)
        self._commands = CommandRunner(self._log, timeout_seconds=spec.timeout_seconds, tick=self._tick)
        self._retry_deadline = time.monotonic() + spec.timeout_seconds * (1 - _RETRY_MARGIN)
        self._next_touch = 0.0
        self._committed: list[str] = []

    @functools.cached_property
    def _recorder(self) -> InputRecorder:
        return InputRecorder(self._spec, self._workspace, self._output, self._reporter)

    def run(self) -> None:
        debug_seconds = self._spec.debug_seconds
        try:
            self._log.say(f"{self._spec.stage} at {self._spec.commit} on {platform.node()}")
            self._reporter.describe_machine(sandboxed=self._spec.sandboxed)
            self._reporter.write_if_due()
            self._verify_cpu()
            self._verify_gpus()
            self._workspace.create()
            self._describe_software()
            self._set_up()
            self._work()
            # Measure the workspace once more, since a quick job may end before the first check.
            self._commands.kill()
            self._size_limit.check()
        except JobError as error:
            self._fail(str(error), infrastructure=isinstance(error, InfrastructureError))
            if isinstance(error, StoppedError | WorkspaceTooLargeError):
                debug_seconds = 0
        except Exception as error:
            self._log.say(traceback.format_exc())
            self._fail(f"the worker failed: {type(error).__name__}: {error}", infrastructure=True)
        self._commands.kill()
        keep = debug_seconds > 0 and self._workspace.checkout.is_dir()
        if keep:
            self._reporter.update(debug_command=self._workspace.keep(debug_seconds))
        self._reporter.finish()
        self._log.close()
        if not keep:
            remove(self._workspace.folder)

    def _tick(self) -> None:
        self._reporter.write_if_due()
        self._size_limit.check_some()
        if self._spec.compile_cache and time.monotonic() > self._next_touch:
            self._next_touch = time.monotonic() + _TOUCH_SECONDS
            with contextlib.suppress(OSError):
                os.utime(self._spec.compile_cache)

    def _fail(self, reason: str, *, infrastructure: bool) -> None:
        self._log.say(reason)
        self._reporter.update(error=first_line(reason), infrastructure=infrastructure)

    def _set_up_again(self) -> None:
        self._log.say("Setting up a clean checkout")
        self._commands.kill()
        remove(self._workspace.checkout)
        self._set_up()

    def _set_up(self) -> None:
        spec, workspace = self._spec, self._workspace
        sources = [spec.local_repository, spec.clone_url]
        git = JobGit(self._commands, os.environ)
        git.check_out(spec.commit, workspace.checkout, sources=sources, origin=spec.clone_url)
        if any(entry.rest is not None for entry in spec.entries):
            self._committed = git.run(workspace.checkout, "ls-tree", "-r", "-z", "--name-only", "HEAD").split(
                "\0"
            )
        tree = Path(spec.local_repository)
        run_git = functools.partial(git.run, tree)
        if borrowed := copy_borrowed(
            run_git, tree, spec.borrow, workspace.checkout, digest=spec.borrowed_digest
        ):
            self._log.say(f"Borrowed from the working tree: {first_line(', '.join(borrowed))}")
        for job in spec.needs:
            place_artifacts(self._output.parent / job, workspace.checkout)
        self._recorder.watch()
        workspace.make_environment()
        if spec.setup:
            status, output = self._shell(spec.setup, name=SET_UP)
            if status:
                raise JobError(f"the set-up {describe_exit(status)}: {find_error_line(output)}".rstrip(": "))
        if not (workspace.python.is_file() and os.access(workspace.python, os.X_OK)):
            raise JobError(f"the stage's interpreter, {spec.python}, does not exist: create it in `setup`")

    def _describe_software(self) -> None:
        """Report the machine's packages before the set-up, so that a commit cannot change the answer."""
        with contextlib.suppress(InterpreterError):
            listing = SoftwareInventory().describe(self._workspace.base_python, os.environ)
            self._reporter.describe_machine(software=hashlib.sha256(repr(listing).encode()).hexdigest()[:32])

    def _verify_cpu(self) -> None:
        wanted, got = self._spec.cpu, architecture(platform.machine())
        if wanted not in (None, got):
            raise InfrastructureError(f"the job needs the CPU architecture {wanted} and got {got}")

    def _verify_gpus(self) -> None:
        spec = self._spec
        if not spec.gpus:
            return
        gpus = visible_gpus(os.environ)
        if gpus:
            self._reporter.describe_machine(gpu=gpus[0].name, sm=gpus[0].sm, driver=gpus[0].driver)
        needed = -(-spec.gpus // spec.nodes)
        got = ", ".join(f"{gpu.name} (SM {gpu.sm})" for gpu in gpus) or "none"
        # Tests use the first devices, so those must be of the right kind.
        if len(gpus) < needed or not all(gpu.is_of(spec.gpu, spec.sm) for gpu in gpus[:needed]):
            kind = f"SM {spec.sm} GPU" if spec.sm else f"{spec.gpu or ''} GPU".lstrip()
            raise InfrastructureError(f"the job needs {needed} {kind}{'s' * (needed > 1)} and got {got}")
        self._log.say(f"GPUs: {got}")

    def _work(self) -> None:
        spec = self._spec
        if spec.run is not None:
            self._run_command(spec.run, spec.entries[0] if spec.entries else EntrySpec(text=spec.stage))
            return
        checkout = CleanCheckout(self._workspace.checkout, rebuild=self._set_up_again)
        runner = SuiteRunner(
            spec, self._workspace, checkout, self._commands, self._reporter, self._recorder, self._committed
        )
        runner.run()
        # A retry cleans the checkout, so the artifacts are saved first.
        missing = self._save_artifacts()
        runner.retry(job_deadline=self._retry_deadline)
        if missing and not (self._reporter.failed or spec.is_base_trial):
            raise missing

    def _run_command(self, command: str, entry: EntrySpec) -> None:
        self._reporter.describe_machine(python="" if self._spec.python else platform.python_version())
        started, position = time.monotonic(), self._log.position
        try:
            test = skipped_by_waiver(entry.text, entry) or apply_waivers(
                self._run_with_retries(command, entry), entry
            )
        except JobTimeoutError as error:
            details, seconds = self._log.since(position), time.monotonic() - started
            timed_out = failure(
                entry.text, f"Timeout: {error}", details=details, cause="timeout", seconds=seconds
            )
            self._reporter.record(0, entry_report(entry, [timed_out.report]))
            raise
        # Record the entry last, so that no report shows a build as passed without its artifacts.
        if (missing := self._save_artifacts()) and test.outcome in ("passed", "flaky"):
            self._reporter.record(0, entry_report(entry, [], error=str(missing)))
            raise missing
        self._reporter.record(0, entry_report(entry, [test]))

    def _run_with_retries(self, command: str, entry: EntrySpec) -> Attempt:
        """Run the command once. If it failed in an earlier job, repeat until it fails or counts as flaky."""
        flake_rules = FlakeRules(self._spec)
        attempt = flake_rules.resume_earlier_failure(self._attempt(command, entry))
        while attempt.errors and attempt.report.trial.passes:
            self._set_up_again()
            attempt = flake_rules.add_retry(attempt, self._attempt(command, entry).report)
        return attempt

    def _attempt(self, command: str, entry: EntrySpec) -> Attempt:
        started = time.monotonic()
        self._reporter.await_inputs([0])
        status, output = self._shell(command, name=COMMAND)
        self._recorder.report_command()
        seconds = round(time.monotonic() - started, 3)
        if status == 0:
            return Attempt(report=TestReport(id=entry.text, outcome="passed", seconds=seconds))
        ending = f"the command {describe_exit(status)}"
        if status < 0:
            return failure(entry.text, ending, details=output, cause="crash", seconds=seconds)
        return failure(entry.text, find_error_line(output) or ending, details=output, seconds=seconds)

    def _shell(self, script: str, *, name: str) -> tuple[int, str]:
        self._log.say(f"$ {script}")
        # The stage's `env` may have a PATH without bash.
        command = [shutil.which("bash") or "bash", "-e", "-o", "pipefail", "-c", script]
        ending = self._commands.run(
            command, cwd=self._workspace.checkout, env=self._workspace.shell_environment()
        )
        self._recorder.end_command(script, name)
        return ending

    def _save_artifacts(self) -> JobError | None:
        """Save the files that the patterns match. Return the first pattern's error, if any failed."""
        # Kill the job's processes first, so that none can swap a file between its check and its copy.
        if self._spec.artifacts:
            self._commands.kill()
        names: set[str] = set()
        missing = None
        for pattern in self._spec.artifacts:
            try:
                names.update(save_artifacts(pattern, self._workspace.checkout, self._output, saved=names))
            except JobError as error:
                missing = missing or error
                self._log.say(str(error))
        self._reporter.update(artifacts=tuple(sorted(names)))
        return missing
