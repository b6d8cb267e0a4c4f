"""Runs the checks in order, each with a time-out, and prints their results."""

import argparse
import queue
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from bot.cli.common.output import print_json
from bot.cli.doctor import database, executor, github, machine, stages
from bot.cli.doctor import settings as settings_check
from bot.cli.doctor.check_result import CheckResult, CheckResults, error
from bot.redaction import redacted
from bot.replies.markup import count, one_line
from bot.settings import Settings
from pipelines.worker.workspace.processes import hide_memory

# The longest wait for a check's next result. It exceeds GitHub's 15 s time-out, whose error says more.
_TIMEOUT_SECONDS: float = 20
_MAX_MESSAGE = 600
_CRASH_FIX = "Fix what this names, and run the command again for the rest of the check."


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="stagebot doctor",
        description="Check the settings, database, git, GPUs, GitHub and the executor. It changes nothing.",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON list")
    options = parser.parse_args(arguments)

    settings, load_errors = settings_check.load_with_defaults()
    if settings.secrets:
        hide_memory()
    found: list[tuple[str, CheckResult]] = []
    for check, results in _checks(settings, load_errors):
        for raw in _with_timeout(results):
            result = _sanitized(raw, settings.secrets)
            found.append((check, result))
            if not options.json:
                _print_result(check, result)

    states = Counter(result.state for _, result in found)
    if options.json:
        print_json([{"check": check, **asdict(result)} for check, result in found])
    else:
        counts = f"{count(states['error'], 'error')}, {count(states['warning'], 'warning')}"
        print(f"\n{counts}, {states['unverified']} unverified")
    if any(check == "settings" and result.state == "error" for check, result in found):
        return 2
    return 1 if states["error"] or states["warning"] else 0


def _checks(settings: Settings, load_errors: Sequence[str]) -> Iterator[tuple[str, CheckResults]]:
    yield "settings", settings_check.check(settings, load_errors)
    yield "home", machine.check_home(settings.home)
    yield "database", database.check(settings)
    yield "git", machine.check_git()
    yield "gpus", machine.check_gpus(settings)
    # The executor is checked against the served repositories' stages, or else against this checkout's.
    tables: stages.Tables = {}
    yield "github", github.check(settings, tables)
    if not settings.uses_github:
        yield "checkout", stages.check_checkout(tables, runs_here=settings.executor == "local")
    yield "executor", executor.check(settings, dict(tables))


def _with_timeout(results: CheckResults) -> CheckResults:
    """Run a check in a thread and yield its results. An exception or a time-out becomes an error result."""
    pending: queue.SimpleQueue[CheckResult | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            for result in results:
                pending.put(result)
        except Exception as problem:
            pending.put(error(f"the check broke off: {type(problem).__name__}: {problem}", _CRASH_FIX))
        pending.put(None)

    # A daemon thread, because a call that hangs cannot be cancelled and must not keep the process alive.
    threading.Thread(target=work, daemon=True).start()
    try:
        while result := pending.get(timeout=_TIMEOUT_SECONDS):
            yield result
    except queue.Empty:
        yield error(
            f"no answer for {_TIMEOUT_SECONDS:g} seconds, so the rest of this check was left out",
            "See that the server or program is up, and that no firewall or proxy holds the connection.",
        )


def _sanitized(result: CheckResult, secrets: Sequence[str]) -> CheckResult:
    def clean(text: str) -> str:
        return one_line(redacted(text, secrets), limit=_MAX_MESSAGE)

    return CheckResult(result.state, clean(result.message), result.fix and clean(result.fix))


def _print_result(check: str, result: CheckResult) -> None:
    print(f"{result.state:10} {check:8}  {result.message}", flush=True)
    if result.fix:
        print(f"{'':21}{result.fix}", flush=True)
