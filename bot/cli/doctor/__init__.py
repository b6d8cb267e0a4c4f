"""`stagebot doctor`: looks at all that stagebot depends on, changes nothing, and says what to put right."""

import argparse
import json
import queue
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from bot.cli.common import github as github_settings
from bot.cli.doctor import database, executor, github, machine, stages
from bot.cli.doctor import settings as settings_check
from bot.cli.doctor.findings import CheckResult, Findings, error
from bot.redaction import redacted
from bot.replies.markup import count, one_line
from bot.settings import Settings
from pipelines.worker.workspace.processes import hide_memory

# Longer than a request to GitHub may take, so that its own error, which says more, comes first.
SILENCE_SECONDS: float = 20
_MAX_MESSAGE = 600
_AFTER_A_BREAK = "Put right what this names, and run the command again for the rest of the check."


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="stagebot doctor",
        description="Check the settings, database, git, GPUs, GitHub and the executor. It changes nothing.",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON list")
    options = parser.parse_args(arguments)

    settings, unreadable = settings_check.read_what_can_be()
    if settings.secrets:
        hide_memory()
    found: list[tuple[str, CheckResult]] = []
    for check, findings in _checks(settings, unreadable):
        for raw in _attended(findings):
            finding = _fit_to_show(raw, settings.secrets)
            found.append((check, finding))
            if not options.json:
                _show(check, finding)

    states = Counter(finding.state for _, finding in found)
    if options.json:
        print(json.dumps([{"check": check, **asdict(finding)} for check, finding in found], indent=2))
    else:
        counts = f"{count(states['error'], 'error')}, {count(states['warning'], 'warning')}"
        print(f"\n{counts}, {states['unverified']} unverified")
    if any(check == "settings" and finding.state == "error" for check, finding in found):
        return 2
    return 1 if states["error"] or states["warning"] else 0


def _checks(settings: Settings, unreadable: Sequence[str]) -> Iterator[tuple[str, Findings]]:
    yield "settings", settings_check.check(settings, unreadable)
    yield "home", machine.check_home(settings.home)
    yield "database", database.check(settings)
    yield "git", machine.check_git()
    yield "gpus", machine.check_gpus(settings)
    # The executor is asked about the stages that it will be given: the served repositories', else ours.
    tables: stages.Tables = {}
    yield "github", github.check(settings, tables)
    if not github_settings.is_wanted(settings):
        yield "checkout", stages.check_checkout(tables, runs_here=settings.executor == "local")
    yield "executor", executor.check(settings, dict(tables))


def _attended(findings: Findings) -> Findings:
    """Pass a check's findings on, and end it with an error if it breaks or falls silent."""
    said: queue.SimpleQueue[CheckResult | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            for finding in findings:
                said.put(finding)
        except Exception as problem:
            said.put(error(f"the check broke off: {type(problem).__name__}: {problem}", _AFTER_A_BREAK))
        said.put(None)

    # A call that hangs cannot be ended, and must not keep the process alive.
    threading.Thread(target=work, daemon=True).start()
    try:
        while finding := said.get(timeout=SILENCE_SECONDS):
            yield finding
    except queue.Empty:
        yield error(
            f"no answer for {SILENCE_SECONDS:g} seconds, so the rest of this check was left out",
            "See that the server or program is up, and that no firewall or proxy holds the connection.",
        )


def _fit_to_show(finding: CheckResult, secrets: Sequence[str]) -> CheckResult:
    def fit(text: str) -> str:
        return one_line(redacted(text, secrets), limit=_MAX_MESSAGE)

    return CheckResult(finding.state, fit(finding.message), finding.fix and fit(finding.fix))


def _show(check: str, finding: CheckResult) -> None:
    print(f"{finding.state:10} {check:8}  {finding.message}", flush=True)
    if finding.fix:
        print(f"{'':21}{finding.fix}", flush=True)
