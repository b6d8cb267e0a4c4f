import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import column, select, table

from bot.service.context import ServiceContext
from bot.service.dispatch import dispatcher
from bot.service.progress.gates import gate_of
from bot.service.progress.reconciler import reconcile
from bot.settings import Settings
from bot.store.changes import find_change
from bot.store.database import MIGRATIONS, SCHEMA_VERSION, Database
from bot.store.models import Base, Job, Pipeline
from bot.store.pipeline_view import pipeline_view
from bot.store.stuck import list_stuck
from pipelines.errors import InputError
from tests.bot.databases import BACKENDS, new_url
from tests.bot.service_harness import REPOSITORY, Clock
from tests.bot.store import filled
from tests.fakes.executor import FakeExecutor


@pytest.fixture(params=BACKENDS)
def url(request, tmp_path):
    return new_url(request.param, tmp_path)


def open_and_close(url):
    Database(url).close()


def test_the_migrations_build_what_the_models_describe_and_a_later_format_is_refused(url):
    assert ScriptDirectory(str(MIGRATIONS)).get_heads() == [SCHEMA_VERSION]
    database = Database(url)
    with database.engine.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    database.close()

    with pytest.raises(InputError, match=r"has format 9999.*upgrade stagebot"):
        Database(url)


@pytest.mark.slow
def test_replicas_that_start_together_migrate_once(url):
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        list(pool.map(open_and_close, [url] * 3))
    assert Database(url).is_available()


def test_a_migration_keeps_every_stored_value(url):
    rows = filled.load(filled.FOLDER / "0001.json", url)
    database = Database(url)
    with database.read() as session:
        for name in ("inbox", "outbox", "cursors", "forge_writes"):
            columns = [column(key) for key in rows[name][0]]
            migrated = session.execute(select(*columns).select_from(table(name))).all()
            assert sorted(map(as_text, migrated)) == sorted(as_text(row.values()) for row in rows[name])
        assert list_stuck(session, [REPOSITORY]) == []
    database.close()


def as_text(values):
    # SQLite gives times as text with a fraction, and booleans as numbers.
    return [str(int(value) if isinstance(value, bool) else value).removesuffix(".000000") for value in values]


def test_the_current_format_has_a_database_with_rows_in_every_table():
    rows = json.loads((filled.FOLDER / f"{SCHEMA_VERSION}.json").read_text())
    assert {name for name in rows if rows[name]} == set(Base.metadata.tables)


@pytest.mark.parametrize("path", sorted(filled.FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_a_filled_database_of_any_format_is_read_whole_and_its_work_goes_on(url, path, tmp_path):
    rows = filled.load(path, url)
    database, clock, executor = Database(url), Clock(), FakeExecutor(tmp_path / "jobs")
    settings = Settings(home=tmp_path, repositories=REPOSITORY)
    context = ServiceContext(settings=settings, database=database, forge=None, executor=executor, now=clock)

    def gates():
        with database.read() as session:
            changes = [find_change(session, REPOSITORY, "pull_request", number) for number in "123"]
            return [gate_of(context, session, change, change.head).state for change in changes]

    with database.read() as session:
        for name, model in Base.metadata.tables.items():
            # Every stored document is parsed on the way.
            count = len(session.execute(select(model)).all())
            # A table that the format lacks may have been filled from the others.
            assert name not in rows or count == len(rows[name]), name
        views = [
            pipeline_view(session, one) for one in session.scalars(select(Pipeline).order_by(Pipeline.id))
        ]
        running = session.scalars(select(Job.spec).filter_by(state="submitted")).all()
    assert [view.state for view in views] == [
        "failure",
        "failure",
        "success",
        "success",
        "success",
        "running",
    ]
    assert gates() == ["success", "success", "pending"]

    for spec in running:
        executor.submit(spec)
    clock.advance(minutes=1)
    dispatcher.collect(context)
    with database.read() as session:
        change = find_change(session, REPOSITORY, "pull_request", "3")
    reconcile(context, change.id)
    assert gates() == ["success"] * 3
    database.close()
