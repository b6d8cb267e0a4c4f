"""The commands and their flags. Comments, the terminal and the help text all use these definitions."""

from dataclasses import dataclass
from typing import Literal

# A flag's value: `list` is comma-separated, `texts` collects a repeated flag, `number` is an optional
# integer, and `count` is a required integer from 1 to MAX_COUNT.
ValueKind = Literal["none", "list", "text", "texts", "number", "count"]
MAX_COUNT = 1_000


@dataclass(frozen=True)
class Flag:
    name: str
    # The field that it sets on the command, its `Selection` or the `TerminalOptions`.
    field: str
    help: str
    kind: ValueKind = "none"
    placeholder: str = ""
    aliases: tuple[str, ...] = ()
    # It makes the run partial, and a partial run never sets the gate.
    partial: bool = False
    required: bool = False
    terminal_only: bool = False


@dataclass(frozen=True)
class CommandDefinition:
    name: str
    help: str
    flags: tuple[Flag, ...] = ()


_COMMIT = Flag("--commit", "commit", "Use this commit of the pull request, not its head.", "text", "SHA")
_BASE = Flag("--base", "base", "The base branch.", "text", "REF", terminal_only=True)
_JSON = Flag("--json", "json", "Print one JSON value; progress goes to standard error.", terminal_only=True)
_JUNIT = Flag("--junit", "junit", "Write a JUnit XML report.", "text", "PATH", terminal_only=True)

_RUN_FLAGS = (
    Flag(
        "--reuse-test",
        "reuse_from",
        "Reuse earlier results, as by default; with a number, only that pipeline's.",
        "number",
        "[ID]",
    ),
    Flag("--disable-reuse-test", "disable_reuse", "Build and test everything again."),
    Flag("--disable-fail-fast", "disable_fail_fast", "Let other stages go on after one fails."),
    Flag(
        "--accept-lost-tests",
        "accept_lost_tests",
        "Accept that tests of the base no longer run. Your name is stored.",
    ),
    Flag("--add-multi-gpu-test", "add_multi_gpu", "Add the pre-merge multi-GPU stages."),
    Flag("--post-merge", "post_merge", "Add the multi-GPU and post-merge stages."),
    Flag("--extra-stage", "extra_stages", "Add these stages; `*` is a wildcard.", "list", '"A, B*"'),
    Flag("--detailed-log", "detailed_log", "Log the output of every test, not only of failures."),
    Flag("--high-priority", "high_priority", "Put its jobs at the front of the queue."),
    _COMMIT,
    Flag(
        "--merge",
        "merge",
        "In a terminal, test the working tree merged into the base. The service always does.",
    ),
    Flag("--stage-list", "stage_list", "Only these stages or shards.", "list", '"A, B*"', partial=True),
    Flag(
        "--gpu-type", "gpu_types", "Only stages whose names begin with these.", "list", '"H100"', partial=True
    ),
    Flag(
        "--test-backend",
        "backends",
        "Only stages of these backends, or of none.",
        "list",
        '"pytorch, cpp"',
        partial=True,
    ),
    Flag("--test", "tests", "Only the tests that match; may be repeated.", "texts", "PATTERN", partial=True),
    Flag(
        "--once",
        "once",
        "Run the tests of `--test` as plain pytest would: no reuse, no retries and no run on the base.",
        partial=True,
    ),
    Flag("--repeat", "repeat", "Run the tests of `--test` this often, without retries.", "count", "N"),
    Flag("--model", "models", "Only these models' tests.", "list", "NAME", partial=True),
    Flag(
        "--only-multi-gpu-test",
        "only_multi_gpu",
        "Only the multi-GPU stages.",
        aliases=("--multi-gpu-test",),
        partial=True,
    ),
    Flag("--disable-multi-gpu-test", "disable_multi_gpu", "No pre-merge multi-GPU stages.", partial=True),
    Flag("--skip-test", "skip_test", "Only the build and sanity stages.", partial=True),
    Flag(
        "--debug",
        "debug",
        "Keep the workspace of the one stage in `--stage-list` open for a while.",
        partial=True,
    ),
    _BASE,
    _JSON,
)

DEFINITIONS = {
    definition.name: definition
    for definition in (
        CommandDefinition(
            "run",
            "Run what has not yet passed on the same inputs. An earlier pipeline ends as ABORTED.",
            (*_RUN_FLAGS, _JUNIT),
        ),
        CommandDefinition(
            "plan", "Say what `run` would do with the same flags, and start nothing.", _RUN_FLAGS
        ),
        CommandDefinition("kill", "Stop the running pipeline.", (_BASE, _JSON)),
        CommandDefinition(
            "skip",
            "Turn the gate green without testing. Your name and reason are stored.",
            (Flag("--comment", "reason", "Why.", "text", '"REASON"', required=True), _COMMIT, _BASE, _JSON),
        ),
        CommandDefinition(
            "reuse-pipeline",
            "Let the last full pipeline that passed vouch for this commit, and stop running work.",
            (Flag("--comment", "reason", "Why.", "text", '"REASON"'), _COMMIT, _BASE, _JSON),
        ),
        CommandDefinition("status", "Show the gate and the latest pipeline.", (_BASE, _JSON, _JUNIT)),
        CommandDefinition("help", "Show this help. So do `-h` and `--help`."),
    )
}
