"""`stagebot invalidate`: voids results that came from a machine or a time that cannot be trusted."""

import argparse
from collections.abc import Sequence
from datetime import UTC, datetime

from bot.cli.common.from_settings import open_store_context
from bot.replies.markup import count
from bot.service.progress.gates import void_results
from bot.store.voiding import results_from, stored_origins
from pipelines.errors import InputError
from pipelines.suggest import nearest


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="stagebot invalidate",
        description="Void the stored results that match all the flags given. They are never reused, and a "
        "green gate that rests on one goes back to pending.",
    )
    parser.add_argument("--platform", help="a platform of the stage table")
    parser.add_argument("--node", help="the machine that ran them")
    parser.add_argument("--since", type=_time, metavar="TIME", help="ISO 8601; UTC unless it has a zone")
    parser.add_argument("--until", type=_time, metavar="TIME", help="the same; the time itself is left out")
    parser.add_argument("--repository", type=str.lower, metavar="OWNER/NAME", help="default: all")
    parser.add_argument("--comment", default="voided by hand", metavar="REASON", help="stored with them")
    options = parser.parse_args(arguments)
    if not (options.platform or options.node or options.since or options.until):
        parser.error("give at least one of --platform, --node, --since and --until")

    context = open_store_context()
    origins = {flag: name for flag in ("platform", "node", "repository") if (name := getattr(options, flag))}
    with context.database.write() as session:
        for flag, name in origins.items():
            if name not in (stored := stored_origins(session, flag)):
                likely = nearest(name, stored, cutoff=0)
                hint = f"; did you mean {likely}?" if likely else ""
                raise InputError(f"no stored result has the {flag} {name}{hint}")
        results = results_from(origins, since=options.since, until=options.until)
        voided = void_results(context, session, results, reason=options.comment)
    print(f"Voided {count(voided, 'result')}.")
    return 0


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2027-03-01T14:30") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
