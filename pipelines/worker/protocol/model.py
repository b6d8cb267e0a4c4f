"""What a worker is told, and what it answers."""

from dataclasses import dataclass, field
from typing import Literal

PROTOCOL_VERSION = 1

# The files of a job's output folder.
REPORT_FILE = "report.json"
JUNIT_FILE = "junit.xml"
LOG_FILE = "job.log"
ARTIFACTS_FOLDER = "artifacts"

# A report's error after a signal. Executors tell it from a failure of the job's own by this text.
STOPPED = "the job was stopped"

# Without other evidence of a flake, a failed test must pass this many fair tries in a row.
PASSES_TO_EXCUSE = 3

Marker = Literal["SKIP", "XFAIL", "UNSTABLE"]
# A `deselected` test was collected and left out by `run_only` or `stop_after`.
TestOutcome = Literal["passed", "failed", "skipped", "waived", "flaky", "deselected"]
Cause = Literal["timeout", "crash", "infrastructure", "this_change", "fails_on_base", "unknown"]
EntryOutcome = Literal["passed", "failed", "skipped", "waived", "deselected", "error"]
# The least that is known to reproduce a failure: the test alone, its file, or the entries of its job.
Scope = Literal["test", "file", "job"]


@dataclass(frozen=True, kw_only=True)
class WaiverRule:
    """A waiver whose platform scope is already settled, as the matcher applies it to test ids."""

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
    # The waivers that can touch this entry's tests, in file order; the last that matches a test wins.
    waivers: tuple[WaiverRule, ...] = ()
    only: TestFilter | None = None
    # Run its tests this many times, without retries. One failure fails the test.
    repeat: int = 1
    # Run only the tests that its waivers cover, as if they were not waived.
    probe: bool = False
    # Collect the whole entry, but run only these tests (or the tests in these files), in this order.
    run_only: tuple[str, ...] | None = None

    @property
    def is_narrowed(self) -> bool:
        """Say whether its result would speak for something other than one run of the whole entry."""
        return self.only is not None or self.repeat > 1 or self.probe or self.run_only is not None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What the retries of a failed test have shown, in this job and in earlier ones on the same inputs."""

    # The fair tries that it has passed since it last failed.
    passes: int = 0
    ever_passed: bool = False
    scope: Scope = "job"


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
    # A digest of the source line that raised the error, if it is known.
    raised_by: str = ""
    # The error came from setting up or tearing down, not from the test's body.
    in_fixture: bool = False
    cause: Cause | None = None
    # The tries in this job that count as evidence.
    attempts: int = 1
    trial: Trial = Trial()
    # What the trial on the merge base showed. The bot adds it, for a crash or a timeout too.
    blame: Cause | None = None


@dataclass(frozen=True, kw_only=True)
class KnownFlake:
    test: str
    signature: str


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """One shard of one stage. With `run` set, the job is that command, and its one entry stands for it."""

    version: int = PROTOCOL_VERSION
    id: str
    # The shard's name, such as H100-PyTorch-2.
    stage: str
    # A repository on the bot's machine that holds `commit`, and the URL that other machines clone.
    local_repository: str
    clone_url: str
    commit: str
    platform: str
    sm: int | None = None
    # In all, over `nodes`; 0 on a CPU platform.
    gpus: int = 0
    nodes: int = 1
    label: str | None = None
    image: str | None = None
    tests_root: str = "tests"
    # The interpreter for pytest, absolute or relative to the checkout; None is the worker's own.
    python: str | None = None
    setup: str | None = None
    # Patterns of the files that are copied from `local_repository`, if that is a working tree.
    borrow: tuple[str, ...] = ()
    # Their digest when the job was planned.
    borrowed_digest: str | None = None
    run: str | None = None
    entries: tuple[EntrySpec, ...] = ()
    # Patterns, relative to the checkout, of the files that this job must leave behind.
    artifacts: tuple[str, ...] = ()
    # The jobs whose artifacts are put into the checkout first, at their own relative paths.
    needs: tuple[str, ...] = ()
    timeout_seconds: float = 24 * 3600
    # The time that retries of failed tests may take in all; 0 means no retries.
    retry_seconds: float = 0
    # The tests, classes and files that the change adds or edits. Their first failure is never excused.
    unexcused: tuple[str, ...] = ()
    # Failures of earlier jobs on the same inputs. Each stands until it is excused, however long that takes.
    earlier_failures: tuple[TestReport, ...] = ()
    # One fair pass excuses these failures. Any other needs `PASSES_TO_EXCUSE` in a row.
    known_flakes: tuple[KnownFlake, ...] = ()
    # On the merge base: the change's failures, which get the same tries here.
    compared: tuple[TestReport, ...] = ()
    # On the merge base: no test runs after the last of these tests, classes and files.
    stop_after: tuple[str, ...] = ()
    # Machines to stay off, where the executor has a choice.
    avoid_nodes: tuple[str, ...] = ()
    # Machines that the job must never get, even if it then has none.
    excluded_nodes: tuple[str, ...] = ()
    detailed_log: bool = False
    # How long the workspace stays open after the job; 0 removes it at once.
    debug_seconds: float = 0
    # The disk space that the workspace may take, during the job and while it is kept; 0 is no cap.
    workspace_gb: float = 0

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


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Where a job ran."""

    node: str = ""
    gpu: str | None = None
    sm: int | None = None
    driver: str | None = None
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class JobReport:
    """Rewritten as entries end, so that a job that is stopped keeps what it has proven."""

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
    machine: Machine = field(default_factory=Machine)
    entries: tuple[EntryReport, ...] = ()
    artifacts: tuple[str, ...] = ()
    # The shell command that enters a workspace kept for debugging.
    debug_command: str | None = None
