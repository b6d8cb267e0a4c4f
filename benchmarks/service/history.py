"""Times the service's work on a database with some history, and on one with ten times as much.

Run `python -m benchmarks.service.history [--database postgresql]`. It exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
import timeit
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text, case, cast, func, select, true

from benchmarks.service.running_service import project
from bot.service import loops, metrics
from tests.bot.postgresql import Cluster, stop_cleanly_on_sigterm
from tests.bot.service_harness import REPOSITORY, Clock, ServiceHarness, WebhookServer
from tests.fakes.executor import FakeExecutor
from tests.fakes.github import FakeGitHub

PULL_REQUESTS, ENTRIES, GROWTH = 200, 100, 10
ROUNDS = 20
# Within the noise of one run.
MOST_SLOWDOWN = 1.15

_COPIED = ("changes", "sightings", "inbox", "outbox", "pipelines", "shards", "jobs", "outputs", "results")
_COPIED += ("needs", "test_runs", "latest_results")
_UNIQUE_TEXTS = ("key", "fingerprint")
_STRIDE = 1000
# The first change is the base branch, on which all the copies' post-merge runs pile up.
_BRANCH = 1


def _copy_history(connection: Connection, times: int) -> None:
    """Repeat one post-merge run and one pull request, which real conversations have stored."""
    metadata = MetaData()
    metadata.reflect(connection)
    numbers = Table("copies", metadata, Column("n", Integer))
    numbers.create(connection)
    connection.execute(numbers.insert(), [{"n": n} for n in range(1, times)])

    def copied(column: Column):
        target = next((key.column for key in column.foreign_keys), column)
        is_id = target.name == "id" and target.table.name in _COPIED
        if is_id and isinstance(target.type, Integer):
            shifted = column + numbers.c.n * _STRIDE
            return (
                case((column == _BRANCH, column), else_=shifted)
                if target.table.name == "changes"
                else shifted
            )
        if is_id or column.name in _UNIQUE_TEXTS or column is metadata.tables["changes"].c.name:
            return column + "-" + cast(numbers.c.n, Text)
        return column

    for table in (table for table in metadata.sorted_tables if table.name in _COPIED):
        rows = select(*map(copied, table.c)).select_from(table.join(numbers, true()))
        if one_per_change := {"changes": "id", "latest_results": "change_id"}.get(table.name):
            rows = rows.where(table.c[one_per_change] != _BRANCH)
        connection.execute(table.insert().from_select(list(table.c), rows))
        if (
            connection.dialect.name == "postgresql"
            and "id" in table.c
            and isinstance(table.c.id.type, Integer)
        ):
            sequence = func.pg_get_serial_sequence(table.name, "id")
            connection.execute(select(func.setval(sequence, func.max(table.c.id))))
    if connection.dialect.name == "postgresql":
        # Autovacuum would have done this in a database of that age.
        connection.exec_driver_sql("ANALYZE")


class Service:
    def __init__(self, running: ExitStack, backend: str, pull_requests: int) -> None:
        folder, clock, webhook_server = (
            Path(running.enter_context(tempfile.TemporaryDirectory())),
            Clock(),
            WebhookServer(),
        )
        running.callback(webhook_server.close)
        url = running.enter_context(Cluster()).url if backend == "postgresql" else None
        github = running.enter_context(FakeGitHub(folder / "github", clock=clock))
        self.bot = ServiceHarness(
            home=folder,
            github=github,
            executor=FakeExecutor(folder / "jobs"),
            clock=clock,
            webhook_server=webhook_server,
            database_url=url,
            post_merge_branches="main",
        )
        running.callback(self.bot.context.database.close)
        self.repo = github.create_repository(REPOSITORY, project(ENTRIES, shards=4))
        self.bot.poll()
        self.repo.push("main", {"lib.py": ""})
        self.repo.open_pull_request({"lib.py": "# first"}).comment("/bot run")
        with self.bot.context.database.engine.begin() as connection:
            _copy_history(connection, pull_requests)
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def round(self, number: int) -> None:
        bot, repo = self.bot, self.repo
        bot.clock.advance(minutes=10)
        pr = repo.open_pull_request({"lib.py": f"# {number}"})
        for name, work in {
            "A run, from comment to verdict": lambda: pr.comment("/bot run"),
            "A run that reuses everything": lambda: pr.comment("/bot run"),
            "A post-merge run": lambda: repo.push("main", {"lib.py": f"# merged {number}"}),
            "A poll": bot.poll,
            "An idle round of the loops": lambda: loops.step(bot.context),
            "A scrape of the metrics": lambda: metrics.exposition(bot.context, leads=lambda: True),
        }.items():
            # Work that changes nothing takes milliseconds, so it is repeated to rule out interruptions.
            repeats = 1 if " run" in name else 10
            self.seconds[name].append(min(timeit.repeat(work, number=1, repeat=repeats)))
        assert pr.status.state == "success"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    backend = parser.parse_args().database
    stop_cleanly_on_sigterm()
    with ExitStack() as running:
        small, large = (Service(running, backend, count) for count in (PULL_REQUESTS, GROWTH * PULL_REQUESTS))
        for number in range(ROUNDS):
            for service in (small, large) if number % 2 else (large, small):
                service.round(number)
    print(f"{2 * PULL_REQUESTS * ENTRIES:,} stored results, and {GROWTH} times as many:")
    ratios = []
    for name in small.seconds:
        few, many = small.seconds[name], large.seconds[name]
        ratios.append(statistics.median(b / a for a, b in zip(few, many, strict=True)))
        times = f"{statistics.median(few) * 1e3:.1f} and {statistics.median(many) * 1e3:.1f} ms"
        print(f"{name}: {times}: {ratios[-1]:.2f} times  {'ok' if ratios[-1] <= MOST_SLOWDOWN else 'MISSED'}")
    return 0 if max(ratios) <= MOST_SLOWDOWN else 1


if __name__ == "__main__":
    sys.exit(main())
