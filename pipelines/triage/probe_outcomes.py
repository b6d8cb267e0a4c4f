"""Reads a waiver probe's report: how the tests under each waiver did, for each model.

A probe is a job that runs waived tests, to find out whether their waivers are still needed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from pipelines.worker.protocol.entry_filter import may_cover
from pipelines.worker.protocol.matching import holds, in_model, pattern_pieces, waiver_for
from pipelines.worker.protocol.spec_and_report import EntryReport, JobReport, JobSpec, TestReport, WaiverRule

# `absent` means that the waiver covers no test.
ProbeOutcome = Literal["passed", "failed", "skipped", "absent"]
# Identifies a waiver by what it covers: its pattern and its model's patterns.
WaiverKey = tuple[str, tuple[str, ...]]

_WORST_FIRST = ("failed", "skipped", "passed")
_OUTCOMES: dict[str, ProbeOutcome] = {"passed": "passed", "failed": "failed", "flaky": "failed"}


class ProbeResult(NamedTuple):
    outcome: ProbeOutcome
    message: str = ""


def probe_outcomes(
    spec: JobSpec, report: JobReport, models: Mapping[str, Sequence[str]]
) -> dict[WaiverKey, dict[str | None, ProbeResult]]:
    """Return the worst outcome for each waiver and model. Tests of no model are under None.

    If the job did not finish all of a waiver's entries, only the waiver's failures are returned.
    """
    reported = {entry.entry: entry for entry in report.entries}
    worst: dict[WaiverKey, dict[str | None, ProbeResult]] = {}
    unfinished = set()
    for entry in spec.entries:
        for rule in entry.waivers:
            key = (rule.pattern, rule.model_patterns)
            by_model = worst.setdefault(key, {})
            if entry.text not in reported:
                unfinished.add(key)
                continue
            for name, found in _waived_results(rule, reported[entry.text]):
                named: list[str | None] = [
                    model for model, patterns in models.items() if patterns and in_model(name, patterns)
                ]
                for model in named or [None]:
                    by_model[model] = min(by_model.get(model, found), found, key=_rank)

    outcomes: dict[WaiverKey, dict[str | None, ProbeResult]] = {}
    for key, by_model in worst.items():
        if key not in unfinished:
            outcomes[key] = by_model or {None: ProbeResult("absent")}
        elif failures := {model: found for model, found in by_model.items() if found.outcome == "failed"}:
            outcomes[key] = failures
    return outcomes


def _rank(found: ProbeResult) -> int:
    return _WORST_FIRST.index(found.outcome)


def _waived_results(rule: WaiverRule, entry: EntryReport) -> Iterator[tuple[str, ProbeResult]]:
    if entry.outcome == "error":
        yield entry.entry, ProbeResult("failed", entry.message)
    for test in entry.tests:
        if waiver_for(test.id, entry.entry, [rule]) or _may_hide_tests(test, rule, entry.entry):
            yield test.id, ProbeResult(_OUTCOMES.get(test.outcome, "skipped"), test.message)


def _may_hide_tests(test: TestReport, rule: WaiverRule, entry: str) -> bool:
    """Return whether this is a file or class that was not collected, and may contain the waived tests."""
    if test.outcome == "passed":
        return False
    if "::" in test.id:
        return holds(test.id, pattern_pieces(rule.pattern)[0])
    return rule.pattern == entry or may_cover(rule.pattern, test.id)
