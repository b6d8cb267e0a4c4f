"""Decides whether an entry's stored result is reused, and if not, why the entry runs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256

from pipelines.catalog.model import Stage
from pipelines.planning.fingerprints import Fingerprint
from pipelines.planning.input_rules import EntryInputs, Inputs
from pipelines.planning.model import History, PlannedEntry, RunReason
from pipelines.planning.verdict import REUSABLE


@dataclass(frozen=True, kw_only=True)
class Eligibility:
    """Limits on which results may be reused. They must also be unvoided, and from a source that it trusts."""

    since: datetime
    commit: str | None = None
    pipeline: int | None = None


def oldest_reusable(now: datetime, reuse_days: float) -> datetime:
    """Return the time before which results are too old to be reused."""
    return now - timedelta(days=reuse_days)


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Picks a share of the reusable entries to run anyway, to catch wrong `inputs` rules."""

    share: float = 0
    # Another seed picks other entries.
    seed: str = ""

    def picks(self, fingerprint: str) -> bool:
        draw = int.from_bytes(sha256(f"{self.seed}:{fingerprint}".encode()).digest()[:6])
        return draw < self.share * 2**48


class ReuseDecider:
    """Compares the entries of one plan with the history."""

    def __init__(self, history: History, inputs: Inputs, fingerprints: Collection[str], audit: Audit) -> None:
        self._history = history
        self._audit = audit
        self._evidence = history.evidence(fingerprints)
        self._running = history.running()
        self._last_runs = history.last_runs()
        self._changed_since = cache(lambda commit: inputs.group(history.changed_since(commit) or ()))

    def decide(
        self, entry: PlannedEntry, entry_inputs: EntryInputs, stage: Stage, *, reuse_skipped: bool
    ) -> None:
        """Mark the entry as reused. Or else record why it runs, and any job that is already running it."""
        evidence = self._evidence.get(entry.fingerprint)
        if evidence is None or not (
            evidence.outcome in REUSABLE or (reuse_skipped and evidence.outcome == "skipped")
        ):
            entry.why = self._run_reason(entry, entry_inputs, stage.platform.name)
        elif stage.artifacts and not self._history.has_artifacts(evidence.job):
            entry.why = RunReason("artifacts")
        elif self._audit.picks(entry.fingerprint) and self._changed_since(evidence.commit).paths:
            # With no changed file, reuse would rely on no rule, and there would be nothing to audit.
            entry.why, entry.evidence = RunReason("audit"), evidence
        else:
            entry.action, entry.evidence = "reused", evidence
            return
        entry.adopted = self._running.get(entry.fingerprint)

    def _run_reason(self, entry: PlannedEntry, entry_inputs: EntryInputs, platform: str) -> RunReason:
        last = self._last_runs.get((platform, entry.spec.text))
        if last is None:
            return RunReason("new")
        if last.outcome in ("failed", "error"):
            return RunReason("failed", str(last.pipeline))
        if last.outcome == "skipped":
            return RunReason("skipped")
        then, now = Fingerprint.parse(last.fingerprint), Fingerprint.parse(entry.fingerprint)
        if then.files != now.files:
            return RunReason("file", self._changed_since(last.commit).first_affecting(entry_inputs) or "")
        if then.waivers != now.waivers:
            return RunReason("waivers")
        return RunReason("setting" if then.config != now.config else "ineligible")
