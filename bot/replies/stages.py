"""Why a stage did not run or did not pass, and the table of a pipeline's stages."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from bot.replies.markup import code, count, duration, paragraphs, table
from bot.views import EntryView, ShardView
from pipelines.planning.plan import Why

NO_REPORT = "no report speaks of it"
NO_TEST_RAN = "no test ran: every test that is not waived was skipped or could not be collected"
NO_TEST_MATCHED = "no test matched the selection"
EMPTY_LIST = "its list has no entry for this stage"
FOREIGN_PLATFORM = "its platform is unknown to the base branch, so only an override can excuse it"
FAIL_FAST = "another stage failed first"
EARLIER_PHASE = "an earlier stage did not pass"
PAUSED = "its platform is paused"
VOUCHED_FOR = "only vouched for"
STOPPED = "stopped"

_MAX_ROWS = 60


def list_missing(name: str, *, removed: bool) -> str:
    if removed:
        return f"the base branch still requires the list {name}, so removing it needs an override"
    return f"this commit lacks the list {name}, which the base branch requires: please rebase"


def why_runs(why: Why) -> str:
    return {
        "new": "no earlier result",
        "failed": f"failed in pipeline {why.detail}",
        "predecessor": f"{code(why.detail)} failed after it",
        "skipped": "all its tests skipped last time",
        "file": f"{code(why.detail)} changed" if why.detail else "its files changed",
        "waivers": "its waivers changed",
        "setting": "its set-up, platform or packages changed",
        "ineligible": "its result is too old, voided or not from an allowed run",
        "artifacts": "its artifacts are gone",
        "asked": "reuse is off",
        "audit": "an audit of the input rules",
    }[why.kind]


def stage_table(shards: Sequence[ShardView]) -> str:
    """Show each shard. Where there are very many, those that passed give way."""
    shown = shards if len(shards) <= _MAX_ROWS else sorted(shards, key=lambda shard: shard.state == "passed")
    return shard_table(shown, {"State": state_of, "Details": details_of})


def shard_table(shards: Sequence[ShardView], columns: Mapping[str, Callable[[ShardView], str]]) -> str:
    """Give each of the first shards a row, and count the rest."""
    rows = [(code(shard.name), *(cell(shard) for cell in columns.values())) for shard in shards[:_MAX_ROWS]]
    more = f"And {count(len(shards) - _MAX_ROWS, 'more stage')}." if len(shards) > _MAX_ROWS else None
    return paragraphs(table(("Stage", *columns), rows), more)


def state_of(shard: ShardView) -> str:
    if shard.state == "passed" and {entry.action for entry in shard.entries} - {"waived"} == {"reused"}:
        return "reused"
    return {"planned": "waiting", "not_run": "not run"}.get(shard.state, shard.state)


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
        parts.append(f"{entries(len(reused))} reused from {origin}")
    if waived:
        parts.append(f"{entries(waived)} waived")
    return "; ".join(parts)


def entries(number: int) -> str:
    return count(number, "entry", "entries")


def _describe_run(ran: Sequence[EntryView]) -> str:
    if all(entry.outcome is None for entry in ran):
        adopted = sum(entry.adopted for entry in ran)
        return f"{entries(len(ran))} to run" + (f", {adopted:,} of them already running" if adopted else "")
    outcomes = Counter(test.outcome for test in {t.id: t for entry in ran for t in entry.tests}.values())
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in sorted(outcomes.items()))
    return f"{tally or 'ran'} in {duration(sum(entry.seconds or 0 for entry in ran))}"
