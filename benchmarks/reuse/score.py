"""Compares a stagebot run with a full run of plain pytest on the same files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class FullRun:
    # pytest's exit status, or None if it ran out of time.
    status: int | None
    # Each test's set-up, call and teardown together, by test id.
    seconds: dict[str, float]
    # The tests that failed, and the files that could not be collected.
    failed: list[str]
    wall_seconds: float = 0

    @property
    def red(self) -> bool:
        return self.status != 0

    def summary(self) -> str:
        if self.status is None:
            return "timed out"
        if self.failed:
            return f"{len(self.failed)} failed"
        return f"exit status {self.status}" if self.red else "green"


@dataclass(frozen=True)
class BotRun:
    # stagebot's exit status, or None if it ran out of time.
    status: int | None
    # What `run --json` printed.
    document: dict[str, Any]
    # The report.json of each job that this run started.
    reports: Sequence[dict[str, Any]] = ()

    @property
    def green(self) -> bool:
        """A pending gate counts too, since it tells of no failure."""
        return self.status == 0 or self.document.get("gate") == "success"

    def listed(self, part: str) -> list[dict[str, Any]]:
        """Return the `entries` or the `tests` of all stages."""
        return [item for stage in self.document.get("stages", ()) for item in stage[part]]

    def tests_run(self) -> set[str]:
        entries = (entry for report in self.reports for entry in report["entries"])
        return {test["id"] for entry in entries for test in entry["tests"]}

    def reused_files(self) -> set[str]:
        """The JSON lists reused tests like any others, so the jobs' reports tell which really ran."""
        return files_of(test["id"] for test in self.listed("tests")) - files_of(self.tests_run())

    def has_error(self) -> bool:
        return (
            self.status not in (0, 1)
            or any(stage["state"] == "error" for stage in self.document.get("stages", ()))
            or any(entry["outcome"] == "error" for entry in self.listed("entries"))
        )

    def summary(self) -> str:
        return "timed out" if self.status is None else self.document.get("gate", "no verdict")

    def commonest_reason(self) -> str:
        reasons = Counter(entry["why"] for entry in self.listed("entries") if entry["action"] == "run")
        if not reasons:
            return self.document.get("error", "")
        reason, entries = reasons.most_common(1)[0]
        return f"{reason or 'no reason given'} ({entries} of {reasons.total()} entries run)"


def files_of(tests: Iterable[str]) -> set[str]:
    return {test.partition("::")[0] for test in tests}


def misses(full: FullRun, bot: BotRun) -> list[str]:
    """Return the failures of the full run that stagebot did not report."""
    if full.red and bot.green:
        return full.failed or [f"the whole run ({full.summary()})"]
    tests = bot.listed("tests")
    reported = files_of(test["id"] for test in tests if test["outcome"] == "failed")
    # pytest blames a folder for a broken conftest.py in it.
    reported |= {path for path in full.failed if any(file.startswith(f"{path}/") for file in reported)}
    if bot.has_error():
        # An error names no test, so it stands for the files that got no result.
        reported |= files_of(full.failed) - files_of(test["id"] for test in tests)
    return [test for test in full.failed if not files_of([test]) <= reported]


def is_flaky(test: str, bot: BotRun, second: FullRun) -> bool:
    """Whether a test that failed in a full run passes in a second one. Reuse must not be what hid it."""
    return test in bot.tests_run() and test in second.seconds and test not in second.failed


def seconds_not_reused(full: FullRun, bot: BotRun) -> float:
    reused = bot.reused_files()
    return sum(seconds for test, seconds in full.seconds.items() if not files_of([test]) <= reused)


def share(runs: Sequence[tuple[FullRun, BotRun]]) -> float:
    """Return the part of the full runs' test time that stagebot did not save. Without tests, that is all."""
    total = sum(sum(full.seconds.values()) for full, _ in runs)
    return sum(seconds_not_reused(full, bot) for full, bot in runs) / total if total else 1.0
