"""What to do about failures, as data. Replies and pages both show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.replies.markup import code
from bot.replies.opening_lines import ReplyStyle
from bot.replies.reproduction import reproduce_command
from bot.replies.waiver_offer import WaiverOffer, waiver_offer
from bot.views import PipelineView, Problem
from pipelines.triage.groups import blame_of
from pipelines.worker.protocol.matching import containers
from pipelines.worker.protocol.spec_and_report import PASSES_TO_EXCUSE, Cause, TestReport

_FIXES: dict[Cause | None, str] = {
    "timeout": "Fix the hang, or raise its time limit.",
    "crash": "Fix the crash; the job's log has its trace.",
}
_ON_BASE: dict[Cause, str] = {
    "this_change": "It does not happen on the merge base.",
    "fails_on_base": "It happens on the merge base too, so it is not yours.",
    "unknown": "Whether the merge base has it too is unknown.",
}
_MAY_BE_FLAKY = (
    f"It also passed a retry, so it may be flaky. A flake must pass {PASSES_TO_EXCUSE} times in a row."
)


@dataclass(frozen=True, kw_only=True)
class Advice:
    # In Markdown. Each is one piece of advice.
    sentences: Sequence[str]
    # For a shell. None if the machine failed.
    command: str | None = None
    # Lines for `view.notes.waiver_file`.
    waivers: Sequence[str] = ()


def advice_for(style: ReplyStyle, view: PipelineView, failures: Sequence[Problem]) -> Advice:
    """Advise on some of `view.problems()` that have the same blame, such as one of `group_failures`."""
    tests = [test for _, test in failures]
    blame = blame_of(tests[0])
    # `/bot run` does not rerun the pipeline of a branch or a merge group.
    run = style.command("run") if view.command == "run" else None
    if blame == "infrastructure":
        return Advice(sentences=[f"{run} tries again what has not passed."] if run else [])
    command = reproduce_command(view, failures)
    if all(shard.is_error(test) for shard, test in failures):
        return Advice(sentences=["No test explains it; the job's log has more."], command=command)

    if view.ran_once:
        return Advice(
            sentences=["Without `--once`, retries and a run on the base look for it."], command=command
        )

    offer = WaiverOffer() if blame == "this_change" else waiver_offer(view, failures)
    sentences = [_whose(style, view, tests), *(_FIXES.get(test.cause) for test in tests)]
    if any(test.trial.ever_passed for test in tests):
        sentences.append(f"{_MAY_BE_FLAKY} {run} continues the retries." if run else _MAY_BE_FLAKY)
    if run and _may_need_reused(view, failures):
        run_all = style.command("run --disable-reuse-test")
        sentences.append(f"If it depends on another test whose result was reused, {run_all} runs them all.")
    sentences.append(offer.objection)
    return Advice(
        sentences=list(dict.fromkeys(filter(None, sentences))), command=command, waivers=offer.lines
    )


def _whose(style: ReplyStyle, view: PipelineView, tests: Sequence[TestReport]) -> str | None:
    """Say what the merge base showed, and so who should act."""
    blame, notes = blame_of(tests[0]), view.notes
    if all(test.cause in _FIXES for test in tests):
        return None if view.command == "post-merge" else _ON_BASE[blame]
    if blame == "this_change":
        added = set(notes.tests_added)
        if all(not added.isdisjoint(containers(test.id)) for test in tests):
            return "This change adds it, so fix it here."
        return "It does not fail on the merge base, so fix it here."
    if blame == "fails_on_base" and notes.merged_into and view.command == "run":
        fixed = f"Once {code(view.base_branch)} has a fix, a new run picks it up without a rebase."
        return f"The merge base has the same error, so it is not yours. {fixed}"
    if blame == "fails_on_base" and notes.behind:
        return (
            f"The merge base has the same error. Rebase, in case {code(view.base_branch)} has fixed it since."
        )
    if blame == "fails_on_base":
        return "The merge base has the same error, so it is not yours: have it fixed there, or waive it."
    if view.command == "post-merge":
        return "Fix it, or revert the commit that broke it."
    return "The merge base neither passed it reliably nor had this error. Fix it if this change caused it."


def _may_need_reused(view: PipelineView, failures: Sequence[Problem]) -> bool:
    stages = {shard.stage for shard, test in failures if test.cause == "fails_on_base"}
    shards = (shard for shard in view.shards if shard.stage in stages)
    return any(entry.action == "reused" for shard in shards for entry in shard.entries)
