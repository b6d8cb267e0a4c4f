"""Reports the events, comments, statuses and polls that the service keeps retrying without success."""

from collections import defaultdict

from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from bot.cli.doctor.check_result import CheckResults, ok, warning
from bot.replies.markup import count
from bot.settings import Settings
from bot.store.connection import parse_url
from bot.store.database import SCHEMA_VERSION
from bot.store.read_only import connect_read_only, schema_version
from bot.store.stuck import Stuck, list_stuck

_PLURALS = {"status": "statuses"}


def check(settings: Settings) -> CheckResults:
    try:
        with connect_read_only(parse_url(settings.database)) as connection, Session(connection) as session:
            if schema_version(connection) != SCHEMA_VERSION:
                return
            stuck = list_stuck(session, settings.repositories)
    except (ArgumentError, DBAPIError, ValueError):
        # The database check reports this.
        return
    groups: dict[tuple[str, str], list[Stuck]] = defaultdict(list)
    for one in stuck:
        groups[one.repository, one.kind].append(one)
    for (repository, kind), group in groups.items():
        oldest = group[0]
        where = f" on {oldest.change.name}" if oldest.change else ""
        yield warning(
            f"{repository}: {count(len(group), kind, _PLURALS.get(kind))} stuck, the oldest{where} "
            f"since {oldest.since:%Y-%m-%d %H:%M} UTC: {oldest.error}",
            "Fix what the error names. The service keeps trying by itself.",
        )
    if not groups:
        yield ok("no event, comment, status or poll is stuck")
