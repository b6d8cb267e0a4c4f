"""Databases as released formats left them, kept as JSON so that both backends can load them.

`python -m tests.bot.store.filled` writes the current format's by holding real conversations. Run it once for
each format that is released, and never change the file afterwards.
"""

import json
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from alembic.command import upgrade
from alembic.config import Config
from sqlalchemy import DateTime, Integer, LargeBinary, MetaData, func, select

from bot.store.connection import open_engine
from bot.store.database import MIGRATIONS, SCHEMA_VERSION
from bot.store.inbox import add_event
from bot.store.leases import hold_lease
from bot.store.models import AdminCommand, ExcludedNode, Job, Pause, Pipeline
from bot.store.software import record_software
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import FILES, WAIVERS, edit
from tests.bot.service_harness import REPOSITORY, Clock, ServiceHarness, WebhookServer
from tests.fakes.executor import FakeExecutor
from tests.fakes.github import FakeGitHub

FOLDER = Path(__file__).parent / "formats"


def load(path, url):
    """Build the database of that format with its own migrations, fill it, and give its rows."""
    rows, engine = json.loads(path.read_text()), open_engine(url)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        upgrade(config, path.stem)
        for table in _tables(connection):
            times = [column.name for column in table.c if isinstance(column.type, DateTime)]
            blobs = [column.name for column in table.c if isinstance(column.type, LargeBinary)]
            for row in rows[table.name]:
                row |= {name: bytes.fromhex(row[name]) for name in blobs}
                parsed = {name: row[name] and datetime.fromisoformat(row[name]) for name in times}
                connection.execute(table.insert(), row | parsed)
            if (
                engine.dialect.name == "postgresql"
                and "id" in table.c
                and isinstance(table.c.id.type, Integer)
            ):
                sequence = func.pg_get_serial_sequence(table.name, "id")
                connection.execute(select(func.setval(sequence, func.max(table.c.id))))
    engine.dispose()
    return rows


def _to_text(value):
    return value.hex() if isinstance(value, bytes) else str(value)


def _tables(connection):
    metadata = MetaData()
    metadata.reflect(connection)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def _converse(bot, repo, executor):
    bot.poll()
    flaky = (TestReport(id="test_core.py::test_it", outcome="flaky", message="once", attempts=2),)
    executor.outcomes = {
        "test_core.py": EntryReport(entry="test_core.py", outcome="passed", tests=flaky),
        "test_long.py": "failed",
    }
    repo.push("main", {WAIVERS: "test_wide.py SKIP (https://example.org/bug/1)\n"})

    executor.outcomes = {"test_llama.py": ["failed", "passed"]}
    green = repo.open_pull_request(edit("llama"))
    green.comment("/bot run")
    green.comment("/bot run")
    green.push(edit("moe"))
    green.comment("/bot reuse-pipeline")
    skipped = repo.open_pull_request(edit("moe", "skipped"))
    skipped.comment('/bot skip --comment "in a hurry"')

    executor.outcomes = {}
    executor.hold("H100")
    repo.open_pull_request(edit("moe", "running")).comment("/bot run")
    executor.down = True
    bot.settle()
    now = bot.clock()
    hold_lease(bot.context.database, "a replica", now=now)
    with bot.context.database.write() as session:
        session.add(ExcludedNode(node="node-7", who="on-call", reason="ECC errors", created_at=now))
        until = now + timedelta(hours=1)
        session.add(Pause(platform="b200", who="on-call", reason="moving", created_at=now, expires_at=until))
        job = session.scalars(select(Job.id).filter_by(state="ended")).first()
        record_software(session, job, scope="a stage", node="node-1", version="a driver", started_at=now)
        command = AdminCommand(action="kill", pipeline=1, who="on-call")
        add_event(session, session.get_one(Pipeline, 1).change, command, key="admin:1", now=now)
    with bot.paused(settle=False):
        green.comment("/bot status")


def main():
    # Paths are stored, so they should say nothing about the machine.
    folder, clock, webhook_server = Path(tempfile.mkdtemp(prefix="stagebot-")), Clock(), WebhookServer()
    with FakeGitHub(folder / "github", clock=clock) as github:
        executor = FakeExecutor(folder / "jobs")
        bot = ServiceHarness(
            home=folder,
            github=github,
            executor=executor,
            clock=clock,
            webhook_server=webhook_server,
            post_merge_branches="main",
        )
        _converse(bot, github.create_repository(REPOSITORY, FILES), executor)
    with bot.context.database.engine.connect() as connection:
        tables = {t.name: connection.execute(t.select()).mappings().all() for t in _tables(connection)}
    lines = {
        name: ",\n".join(json.dumps(dict(row), default=_to_text) for row in rows)
        for name, rows in tables.items()
    }
    text = "{\n" + ",\n".join(f'"{name}": [\n{rows}\n]' for name, rows in lines.items()) + "\n}\n"
    FOLDER.mkdir(exist_ok=True)
    text = text.replace(str(folder), "/var/lib/stagebot").replace(github.url, "https://github.example.org")
    (FOLDER / f"{SCHEMA_VERSION}.json").write_text(text)
    webhook_server.close()
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
