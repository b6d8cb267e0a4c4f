"""Reads from a probe's report how each waiver's tests did, model by model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from pipelines.worker.protocol.matching import holds, in_model, pattern_pieces, waiver_for
from pipelines.worker.protocol.model import EntryReport, JobReport, JobSpec, TestReport, WaiverRule
from pipelines.worker.protocol.selection import may_reach

# `absent`: there turned out to be no test that the waiver covers.
ProbeOutcome = Literal["passed", "failed", "skipped", "absent"]
# What a waiver covers: its pattern, and those of its model.
Subject = tuple[str, tuple[str, ...]]

_WORST_FIRST = ("failed", "skipped", "passed")
_OUTCOMES: dict[str, ProbeOutcome] = {"passed": "passed", "failed": "failed", "flaky": "failed"}


class Found(NamedTuple):
    outcome: ProbeOutcome
    message: str = ""


def probe_outcomes(
    spec: JobSpec, report: JobReport, models: Mapping[str, Sequence[str]]
) -> dict[Subject, dict[str | None, Found]]:
    """Give the worst outcome of each model's tests, and under None that of the tests of no model.

    A waiver is left out if the job did not get through all its entries, unless one of its tests failed.
    """
    reported = {entry.entry: entry for entry in report.entries}
    seen: dict[Subject, dict[str | None, list[Found]]] = defaultdict(lambda: defaultdict(list))
    unfinished = set()
    for entry in spec.entries:
        for rule in entry.waivers:
            subject = (rule.pattern, rule.model_patterns)
            by_model = seen[subject]
            if entry.text not in reported:
                unfinished.add(subject)
                continue
            for name, found in _under(rule, reported[entry.text]):
                named: list[str | None] = [
                    m for m, given in models.items() if given and in_model(name, given)
                ]
                for model in named or [None]:
                    by_model[model].append(found)

    outcomes: dict[Subject, dict[str | None, Found]] = {}
    for subject, by_model in seen.items():
        worst = {model: min(all_found, key=_rank) for model, all_found in by_model.items()}
        if subject not in unfinished:
            outcomes[subject] = worst or {None: Found("absent")}
        elif failures := {model: found for model, found in worst.items() if found.outcome == "failed"}:
            outcomes[subject] = failures
    return outcomes


def _rank(found: Found) -> int:
    return _WORST_FIRST.index(found.outcome)


def _under(rule: WaiverRule, entry: EntryReport) -> Iterator[tuple[str, Found]]:
    if entry.outcome == "error":
        yield entry.entry, Found("failed", entry.message)
    for test in entry.tests:
        if waiver_for(test.id, entry.entry, [rule]) or _hides(test, rule, entry.entry):
            yield test.id, Found(_OUTCOMES.get(test.outcome, "skipped"), test.message)


def _hides(test: TestReport, rule: WaiverRule, entry: str) -> bool:
    """Say whether this is a file or class that was not collected, in which the rule's tests may be."""
    if test.outcome == "passed":
        return False
    if "::" in test.id:
        return holds(test.id, pattern_pieces(rule.pattern)[0])
    return rule.pattern == entry or may_reach(rule.pattern, test.id)
