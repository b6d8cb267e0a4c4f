"""The job's spec, which the bot sends to the worker, and the report that the worker writes back."""

from dataclasses import dataclass, field
from typing import Literal

from .input_records import InputRecord

PROTOCOL_VERSION = 1

# The files of a job's output folder.
REPORT_FILE = "report.json"
JUNIT_FILE = "junit.xml"
LOG_FILE = "job.log"
ARTIFACTS_FOLDER = "artifacts"

# The report's error after a stop signal. Executors recognize a stopped job by this exact text.
STOPPED = "the job was stopped"

# A failed test counts as flaky after 3 passing full retries in a row, or 1 if it is a known flake. A full
# retry runs in a clean checkout, after all the tests that ran before it the first time.
PASSES_TO_EXCUSE = 3

Marker = Literal["SKIP", "XFAIL", "UNSTABLE"]
# A `deselected` test was collected and left out by `run_only` or `stop_after`.
TestOutcome = Literal["passed", "failed", "skipped", "waived", "flaky", "deselected"]
Cause = Literal["timeout", "crash", "infrastructure", "this_change", "fails_on_base", "unknown"]
EntryOutcome = Literal["passed", "failed", "skipped", "waived", "deselected", "error"]
# The smallest run known to reproduce a failure: the test alone, its file, or its whole job.
Scope = Literal["test", "file", "job"]


@dataclass(frozen=True, kw_only=True)
class WaiverRule:
    """A waiver that applies to the job's platform."""

    pattern: str
    marker: Marker = "SKIP"
    reason: str = ""
    # The id patterns of the waiver's model; a test must match one of them too. Empty means any model.
    model_patterns: tuple[str, ...] = ()
    # When set, the test runs and only a failure whose error contains this text is excused.
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class TestFilter:
    """Narrows an entry to the tests that match one of `patterns` and one of `model_patterns`.

    An empty tuple restricts nothing.
    """

    __test__ = False

    patterns: tuple[str, ...] = ()
    model_patterns: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class EntrySpec:
    """An entry of a test list, ready for pytest."""

    # The entry's identity: its line without TIMEOUT and ISOLATION.
    text: str
    # Files, folders or node ids, relative to the tests root.
    targets: tuple[str, ...] = ()
    # The entry's other words for pytest, such as ("-k", "fp8"); paths in them are relative to the tests root.
    options: tuple[str, ...] = ()
    timeout_seconds: float = 3600
    isolated: bool = False
    # The waivers that may cover this entry's tests, in file order. The last one that matches wins.
    waivers: tuple[WaiverRule, ...] = ()
    only: TestFilter | None = None
    # Run its tests this many times, without retries. One failure fails the test.
    repeat: int = 1
    # Run only the tests that its waivers cover, as if they were not waived.
    probe: bool = False
    # Collect the whole entry, but run only these tests (or the tests in these files), in this order.
    run_only: tuple[str, ...] | None = None
    # For a part of an entry that is split by file, that entry's targets. A part may have no tests.
    within: tuple[str, ...] = ()
    # Set for the part that takes all else in those targets: the test files that have no part of their own.
    rest: tuple[str, ...] | None = None
    # It has a reusable result. It runs alone, to show whether that result's record lacks anything.
    audited: bool = False

    @property
    def is_narrowed(self) -> bool:
        """Return whether this is anything other than one plain run of the whole entry."""
        return self.only is not None or self.repeat > 1 or self.probe or self.run_only is not None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The retry history of a failed test, from this job and from earlier jobs on the same inputs."""

    # The number of full retries that it has passed since it last failed.
    passes: int = 0
    ever_passed: bool = False
    scope: Scope = "job"
    # Under xdist, which worker ran which test of its process. See `schedules.py`.
    schedule: str = ""


@dataclass(frozen=True, kw_only=True)
class TestReport:
    """One test's outcome. `id` is its node id, relative to the tests root."""

    __test__ = False

    id: str
    outcome: TestOutcome
    seconds: float = 0
    # The first error line of a failure, or the reason for a skip or a waiver.
    message: str = ""
    # The end of the traceback, for a failure.
    details: str = ""
    # Where a failure was raised, if known: a file from the repository's root, and a line from 1.
    path: str = ""
    line: int = 0
    # A digest of the source line that raised the error, if it is known.
    raised_by: str = ""
    # The error came from setting up or tearing down, not from the test's body.
    in_fixture: bool = False
    cause: Cause | None = None
    # How many runs of the test in this job count as evidence.
    attempts: int = 1
    trial: Trial = Trial()
    # The cause according to the run on the merge base. The bot sets it, for crashes and timeouts too.
    blame: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class KnownFlake:
    test: str
    signature: str


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """One shard of one stage. If `run` is set, the job runs that command and reports it as its one entry."""

    version: int = PROTOCOL_VERSION
    id: str
    # The shard's name, such as H100-PyTorch-2.
    stage: str
    # A repository on the bot's machine that holds `commit`, and the URL that other machines clone.
    local_repository: str
    clone_url: str
    commit: str
    # Set if the bot made `commit` by merging these commits. `clone_url` has only them, and not the merge.
    merge_parents: tuple[str, ...] = ()
    # The tip of the base branch. A credential reads only the repositories that this commit uses.
    trusted_commit: str | None = None
    platform: str
    # The platform's own executor, if it names one.
    executor: str | None = None
    # The platform's CPU architecture, as `uname -m` prints it, and its GPU's name, if it names them.
    cpu: str | None = None
    gpu: str | None = None
    sm: int | None = None
    # The total over all `nodes`; 0 on a CPU platform.
    gpus: int = 0
    nodes: int = 1
    label: str | None = None
    image: str | None = None
    mounts: tuple[str, ...] = ()
    tests_root: str = "tests"
    # The interpreter for pytest, absolute or relative to the checkout; None is the worker's own.
    python: str | None = None
    # Only the pull request names this interpreter, so the sandbox mounts nothing for it.
    python_from_change: bool = False
    setup: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    # The stage's further words for pytest.
    args: tuple[str, ...] = ()
    # Patterns of the files that are copied from `local_repository`, if that is a working tree.
    borrow: tuple[str, ...] = ()
    # The digest of those files when the job was planned.
    borrowed_digest: str | None = None
    run: str | None = None
    entries: tuple[EntrySpec, ...] = ()
    # Patterns, relative to the checkout, of the files that this job must leave behind.
    artifacts: tuple[str, ...] = ()
    # The jobs whose artifacts are put into the checkout first, at their own relative paths.
    needs: tuple[str, ...] = ()
    timeout_seconds: float = 24 * 3600
    # The total time allowed for retries of failed tests; 0 means no retries.
    retry_seconds: float = 0
    # The tests, classes and files that the change adds or edits. Their first failure is never called flaky.
    unexcused: tuple[str, ...] = ()
    # Failures from earlier jobs on the same inputs. Each remains until the test passes enough full retries.
    earlier_failures: tuple[TestReport, ...] = ()
    # These failures count as flaky after one passing full retry, instead of `PASSES_TO_EXCUSE`.
    known_flakes: tuple[KnownFlake, ...] = ()
    # On the merge base: the tests that failed with the change. Each is run as often as it was there.
    compared: tuple[TestReport, ...] = ()
    # On the merge base: no test runs after the last of these tests, classes and files.
    stop_after: tuple[str, ...] = ()
    # Machines to avoid if the executor has others.
    avoid_nodes: tuple[str, ...] = ()
    # Machines that the job must never get, even if no other is left.
    excluded_nodes: tuple[str, ...] = ()
    detailed_log: bool = False
    # How long the workspace stays open after the job; 0 removes it at once.
    debug_seconds: float = 0
    # The workspace's size limit, during the job and while it is kept; 0 means no limit.
    workspace_gb: float = 0
    # The stage table has `inputs` rules, so the job records whose functions each test file runs.
    checks_rules: bool = False
    # Set by the executor: the digests of the variables that it gives the job. None leaves that to the worker.
    variables: dict[str, str] | None = None
    # Set by the executor: the bot sees the job's files outside the checkout, so those count too.
    watch_outside: bool = False
    # Set by the executor: the job is confined to what it needs.
    sandboxed: bool = False
    # Set by the executor: the folder for Triton's and Inductor's caches. Empty means one in the workspace.
    compile_cache: str = ""

    @property
    def is_base_trial(self) -> bool:
        return bool(self.compared or self.stop_after)


@dataclass(frozen=True, kw_only=True)
class EntryReport:
    """An entry that ran to its end.

    The outcome is the first that applies: `failed`, a test or the command failed, or a file could not be
    imported; `error`, it collected nothing, its artifacts are missing, or pytest failed and no test explains
    why; `deselected`, a filter left nothing to run; `passed`, a test passed; `waived`, every test is
    waived; `skipped`.
    """

    entry: str
    outcome: EntryOutcome
    seconds: float = 0
    message: str = ""
    tests: tuple[TestReport, ...] = ()
    # The ids of the records that, with their parents, hold all that it read.
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Where a job ran."""

    node: str = ""
    gpu: str | None = None
    sm: int | None = None
    driver: str | None = None
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    # A digest of the interpreter and the packages that the machine had before the set-up.
    software: str | None = None
    sandboxed: bool = False


@dataclass(frozen=True, kw_only=True)
class JobReport:
    """Rewritten as each entry ends, so that a stopped job keeps the results that it has."""

    version: int = PROTOCOL_VERSION
    job: str
    commit: str
    # The job did all its work, whatever the outcomes. An ended job is either complete or has an `error`.
    complete: bool = False
    # Why the job could not do its work.
    error: str | None = None
    # The error is the machine's (a wrong GPU, a failed clone) rather than the commit's, so a retry may help.
    infrastructure: bool = False
    seconds: float = 0
    # The part of `seconds` that went into retries of failed tests.
    retry_seconds: float = 0
    machine: Machine = field(default_factory=Machine)
    entries: tuple[EntryReport, ...] = ()
    records: tuple[InputRecord, ...] = ()
    artifacts: tuple[str, ...] = ()
    # The shell command that enters a workspace kept for debugging.
    debug_command: str | None = None
