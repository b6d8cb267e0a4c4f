"""The table of a pipeline's stages, and the reasons why an entry has to run."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from bot.replies.markup import code, count, duration, paragraphs, table
from bot.views import EntryView, ShardView, distinct_tests
from pipelines.planning.model import Action, RunReason
from pipelines.planning.verdict import ShardState
from pipelines.worker.protocol.input_records import COMMAND, SET_UP

_MAX_ROWS = 60
_PLAIN_WORDS = re.compile(r"[a-z ,'-]{1,80}")


def why_runs(why: RunReason) -> str:
    how = {"added": "was added", "removed": "was removed"}.get(why.how, why.how)
    changed, because = f"{code(why.detail)} {how}", code(why.because)
    program = why.because if why.because in (SET_UP, COMMAND) else because
    # A job wrote these words, so they are quoted unless they are harmless.
    gap = why.because if _PLAIN_WORDS.fullmatch(why.because) else because
    return {
        "new": "no earlier result",
        "failed": f"failed in pipeline {why.detail}",
        "predecessor": f"{code(why.detail)} failed after it",
        "skipped": "all its tests skipped last time",
        "file": changed if why.detail else "its files changed",
        "variable": changed,
        "rule": f"{changed}, whose code it runs despite the rule at {because}",
        "program": f"{changed}, and {program} may look for any file",
        "incomplete": f"{changed}, and its record was incomplete, because {gap}",
        "commit": "it used git, and this is another commit",
        "waivers": "its waivers changed",
        "setting": "its set-up, platform or packages changed",
        "ineligible": "its result is too old, voided, from other software or not from an allowed run",
        "artifacts": "its artifacts are gone",
        "asked": "reuse is off",
        "audit": "an audit of its record",
    }[why.kind]


def stage_table(shards: Sequence[ShardView]) -> str:
    """Return a row for each shard. With over 60, those that passed are the first to be left out."""
    shown = shards if len(shards) <= _MAX_ROWS else sorted(shards, key=lambda shard: shard.state == "passed")
    return shard_table(shown, {"State": state_of, "Details": details_of})


def shard_table(shards: Sequence[ShardView], columns: Mapping[str, Callable[[ShardView], str]]) -> str:
    """Return a table of the first 60 shards, and count the rest."""
    rows = [(code(shard.name), *(cell(shard) for cell in columns.values())) for shard in shards[:_MAX_ROWS]]
    more = f"And {count(len(shards) - _MAX_ROWS, 'more stage')}." if len(shards) > _MAX_ROWS else None
    return paragraphs(table(("Stage", *columns), rows), more)


def state_of(shard: ShardView) -> str:
    return state_label(shard.state, {entry.action for entry in shard.entries})


def state_label(state: ShardState, actions: Collection[Action]) -> str:
    """Return the word that replies and pages show for a shard, given the actions of its entries."""
    if state == "passed" and "reused" in actions and "run" not in actions:
        return "reused"
    return {"planned": "waiting", "not_run": "not run"}.get(state, state)


def details_of(shard: ShardView) -> str:
    if shard.state in ("not_run", "aborted"):
        return shard.note
    ran = [entry for entry in shard.entries if entry.action == "run"]
    reused = [entry for entry in shard.entries if entry.action == "reused"]
    waived = len(shard.entries) - len(ran) - len(reused)
    parts = [_describe_run(ran)] if ran else []
    if reused:
        sources = sorted({entry.source for entry in reused if entry.source})
        origin = f"pipeline {sources[0]}" if len(sources) == 1 else count(len(sources), "pipeline")
        parts.append(f"{entry_count(len(reused))} reused from {origin}")
    if waived:
        parts.append(f"{entry_count(waived)} waived")
    return "; ".join(parts)


def entry_count(number: int) -> str:
    return count(number, "entry", "entries")


def _describe_run(ran: Sequence[EntryView]) -> str:
    if all(entry.outcome is None for entry in ran):
        adopted = sum(entry.adopted for entry in ran)
        return f"{entry_count(len(ran))} to run" + (
            f", {adopted:,} of them already running" if adopted else ""
        )
    outcomes = Counter(test.outcome for test in distinct_tests(ran))
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in sorted(outcomes.items()))
    return f"{tally or 'ran'} in {duration(sum(entry.seconds or 0 for entry in ran))}"
