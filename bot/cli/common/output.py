"""Prints messages, and formats stages and waivers as text and as JSON."""

import json
import sys
from collections.abc import Sequence
from datetime import date

from bot.replies.markup import count
from pipelines.catalog.model import Finding, Stage, Waiver
from pipelines.errors import InputError


class MarkdownError(InputError):
    """An error whose message is one of the bot's replies, which a terminal renders."""


def print_note(message: object) -> None:
    """Print to standard error, so that standard output holds only what a script would parse."""
    print(message, file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_findings(findings: Sequence[Finding]) -> int:
    """Print errors and warnings. Return exit status 2 if an error may leave the output incomplete, else 0."""
    for finding in findings:
        if finding.severity != "note":
            print_note(finding)
    return 2 if any(finding.severity == "error" for finding in findings) else 0


def sm_name(sm: int | None) -> str:
    return "no SM" if sm is None else f"sm{sm}"


def stage_text(stage: Stage) -> str:
    facts = [
        f"platform {stage.platform.name}",
        sm_name(stage.platform.sm),
        count(stage.gpus, "GPU") if stage.gpus else "CPU",
        "post-merge" if stage.post_merge else "pre-merge",
    ]
    if stage.on_demand or stage.platform.optional:
        facts.append("only when asked for")
    shards = stage.shard_name(1) + (f" to -{stage.shards}" if stage.shards > 1 else "")
    return f"{shards} ({', '.join(facts)})"


def waiver_text(waiver: Waiver, today: date) -> str:
    overdue = f"  [overdue since {waiver.expires}]" if waiver.overdue(today) else ""
    return f"{waiver.source}: {waiver.text}{overdue}"


def waiver_json(waiver: Waiver, today: date) -> dict[str, object]:
    return {
        "file": waiver.source.path,
        "line": waiver.source.line,
        "entry": waiver.entry,
        "reason": waiver.reason,
        "marker": waiver.marker,
        "scope": waiver.scope,
        "sms": waiver.sms,
        "model": waiver.model,
        "error": waiver.error,
        "owner": waiver.owner,
        "expires": waiver.expires and waiver.expires.isoformat(),
        "overdue": waiver.overdue(today),
    }
