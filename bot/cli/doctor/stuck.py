"""What the service keeps failing to get from GitHub or to it, read from its database."""

from collections import defaultdict
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from bot.cli.doctor.findings import Findings, ok, warning
from bot.replies.markup import count
from bot.settings import Settings
from bot.store.connection import open_engine
from bot.store.database import SCHEMA_VERSION
from bot.store.stuck import Stuck, list_stuck

_PLURALS = {"status": "statuses"}


def check(settings: Settings) -> Findings:
    try:
        stuck = _read(settings)
    except (ArgumentError, DBAPIError, ValueError):
        # The database's own check says what is wrong with it.
        return
    if stuck is None:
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
            "Put right what the error names. The service keeps trying by itself.",
        )
    if not groups:
        yield ok("no event, comment, status or poll is stuck")


def _read(settings: Settings) -> list[Stuck] | None:
    engine = _read_only_engine(settings.database)
    try:
        with Session(engine) as session:
            current = session.scalar(text("SELECT version_num FROM alembic_version")) == SCHEMA_VERSION
            return list_stuck(session, settings.repositories) if current else None
    finally:
        engine.dispose()


def _read_only_engine(url: str) -> Engine:
    parsed = make_url(url)
    if parsed.get_backend_name() != "sqlite":
        return open_engine(url)
    path = Path(str(parsed.database)).absolute()
    # Even a reader would leave the write-ahead log's files behind. Without them, nobody has it open.
    query = {"mode": "ro", "uri": "true"} | ({} if Path(f"{path}-wal").exists() else {"immutable": "1"})
    return create_engine(parsed.set(database=path.as_uri(), query=query), poolclass=NullPool)
