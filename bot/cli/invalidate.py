"""`stagebot invalidate`: voids results that came from a machine or a time that cannot be trusted."""

import argparse
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, and_, func, select

from bot.cli.common.wiring import open_desk
from bot.replies.markup import count
from bot.service.progress.gates import void_results
from bot.store.models import Change, Job, Result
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
    parser.add_argument("--since", type=_moment, metavar="TIME", help="ISO 8601; UTC unless it has a zone")
    parser.add_argument("--until", type=_moment, metavar="TIME", help="the same; the time itself is left out")
    parser.add_argument("--repository", type=str.lower, metavar="OWNER/NAME", help="default: all")
    parser.add_argument("--comment", default="voided by hand", metavar="REASON", help="stored with them")
    options = parser.parse_args(arguments)
    if not (options.platform or options.node or options.since or options.until):
        parser.error("give at least one of --platform, --node, --since and --until")

    desk = open_desk()
    conditions: list[ColumnElement[bool]] = []
    if options.since:
        conditions.append(Result.created_at >= options.since)
    if options.until:
        # A job that was running in that time was exposed to it, whenever its results came in.
        conditions.append(
            Result.job_id.in_(
                select(Job.id).where(func.coalesce(Job.submitted_at, Job.created_at) < options.until)
            )
        )
    with desk.database.write() as session:
        for flag, column in (
            ("platform", Job.platform),
            ("node", Job.node),
            ("repository", Change.repository),
        ):
            if value := getattr(options, flag):
                known = [name for name in session.scalars(select(column).distinct()) if name]
                if value not in known:
                    likely = nearest(value, known, cutoff=0)
                    hint = f"; did you mean {likely}?" if likely else ""
                    raise InputError(f"no stored result has the {flag} {value}{hint}")
                conditions.append(Result.job_id.in_(select(Job.id).join(Change).where(column == value)))
        voided = void_results(desk, session, and_(*conditions), reason=options.comment)
    print(f"Voided {count(voided, 'result')}.")
    return 0


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2027-03-01T14:30") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
