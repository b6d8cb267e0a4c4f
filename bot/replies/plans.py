"""The reply to `plan`."""

from collections import Counter
from dataclasses import replace

from bot.replies.markup import code, count, duration, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from bot.replies.remarks import partial_run, remarks
from bot.replies.stage_table import details_of, entry_count, shard_table, why_runs
from bot.views import PipelineView, ShardView

_MAX_REASONS = 3


def plan(style: ReplyStyle, view: PipelineView) -> str:
    return paragraphs(
        f"Plan for commit {short(view.commit)}. Nothing was started.",
        partial_run(style, view),
        shard_table(view.shards, {"Plan": _plan_of, "Why": _reasons}),
        _cost(view),
        _fleet(view),
        remarks(view),
    )


def _plan_of(shard: ShardView) -> str:
    if shard.state == "not_run":
        elsewhere = details_of(replace(shard, state="planned"))
        return f"cannot run here; elsewhere {elsewhere}" if elsewhere else "cannot run here"
    return "error" if shard.state == "error" else details_of(shard)


def _reasons(shard: ShardView) -> str:
    if shard.state in ("not_run", "error"):
        return code(shard.note)
    reasons = Counter(why_runs(entry.why) for entry in shard.entries if entry.why)
    shown = [
        f"{reason} ({n})" if len(reasons) > 1 else reason for reason, n in reasons.most_common(_MAX_REASONS)
    ]
    return "; ".join([*shown, "..."] if len(reasons) > _MAX_REASONS else shown)


def _cost(view: PipelineView) -> str:
    estimate = view.estimate()
    if not estimate.entries:
        return "Nothing can run here." if _fleet(view) else "Nothing has to run."
    if estimate.unmeasured == estimate.entries:
        return "What has to run has never passed here, so its cost is not known yet."
    text = (
        f"Expect {estimate.gpu_minutes:,.1f} GPU-minutes, and {duration(estimate.seconds)} if no job "
        "has to queue."
    )
    untimed = f" That leaves out {entry_count(estimate.unmeasured)} with no stored duration."
    return text + untimed if estimate.unmeasured else text


def _fleet(view: PipelineView) -> str | None:
    """Total the plan for machines that can run every stage, if this one cannot."""
    jobs = [(s, sum(entry.action == "run" for entry in s.entries)) for s in view.shards if s.state != "error"]
    jobs = [(shard, entries) for shard, entries in jobs if entries]
    if all(shard.state != "not_run" for shard, _ in jobs):
        return None
    platforms, gpus = {shard.platform for shard, _ in jobs}, sum(shard.gpus for shard, _ in jobs)
    return (
        f"With machines for every stage, and before their own results are reused: {count(len(jobs), 'job')} "
        f"with {entry_count(sum(entries for _, entries in jobs))}, on {count(len(platforms), 'platform')} "
        f"and {count(gpus, 'GPU')}."
    )
