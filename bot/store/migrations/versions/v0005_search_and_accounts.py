"""Adds the names of tests, for the search, and the accounts of GPU time. Both are filled from the history."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_BATCH = 10_000

# Kind, repository, name, job id, time, seconds and count: one charge, before it has an account.
_Share = tuple[str, str, str, str, datetime, float, int]


def upgrade() -> None:
    op.create_table(
        "test_names",
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("test", sa.Text(), nullable=False),
        sa.Column("folded", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("repository", "test", name=op.f("pk_test_names")),
    )
    op.create_table(
        "accounts",
        sa.Column("id", _ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("count", _ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_accounts")),
        sa.UniqueConstraint("kind", "repository", "name", name=op.f("uq_accounts_kind_repository_name")),
    )
    op.create_table(
        "charges",
        sa.Column("account_id", _ID, nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("count_before", _ID, nullable=False),
        sa.Column("seconds_before", sa.Double(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("account_id", "at", "count_before", name=op.f("pk_charges")),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name=op.f("fk_charges_account_id")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_charges_job_id"), ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_charges_job_id"), "charges", ["job_id"])
    fill(op.get_bind())


def fill(connection: sa.Connection) -> None:
    """Fill the new tables, which must be empty, as the service would have when each job ended."""
    names = connection.execute(sa.text("SELECT DISTINCT repository, test FROM test_runs")).all()
    table = sa.table("test_names", sa.column("repository"), sa.column("test"), sa.column("folded"))
    _insert(connection, table, ((repository, test, test.casefold()) for repository, test in names))

    shares = sa.Table(
        "shares",
        sa.MetaData(),
        *(sa.Column(name, sa.Text()) for name in ("kind", "repository", "name", "job_id")),
        sa.Column("at", sa.DateTime()),
        sa.Column("seconds", sa.Double()),
        sa.Column("count", sa.Integer()),
        prefixes=["TEMPORARY"],
    )
    shares.create(connection)
    _insert(connection, shares, _shares_of_jobs(connection))
    for statement in (_SHARES_OF_TESTS, _ACCOUNTS, _CHARGES):
        connection.execute(sa.text(statement))
    shares.drop(connection)


_SHARES_OF_TESTS = """
INSERT INTO shares
SELECT 'test', t.repository, t.test, j.id, j.ended_at, j.gpus * t.seconds, 1
FROM test_runs t JOIN results r ON r.id = t.result_id JOIN jobs j ON j.id = r.job_id
WHERE j.gpus > 0 AND t.seconds > 0 AND j.submitted_at IS NOT NULL AND j.ended_at IS NOT NULL
"""
_ACCOUNTS = """
INSERT INTO accounts (kind, repository, name, seconds, count)
SELECT kind, repository, name, SUM(seconds), SUM(count) FROM shares GROUP BY kind, repository, name
"""
_CHARGES = """
INSERT INTO charges (account_id, at, count_before, seconds_before, job_id, seconds, count)
SELECT a.id, s.at, SUM(s.count) OVER so_far - s.count, SUM(s.seconds) OVER so_far - s.seconds,
       s.job_id, s.seconds, s.count
FROM shares s JOIN accounts a ON a.kind = s.kind AND a.repository = s.repository AND a.name = s.name
WINDOW so_far AS (PARTITION BY a.id ORDER BY s.at, s.job_id ROWS UNBOUNDED PRECEDING)
"""
_JOBS = """
SELECT j.id, j.change_id, j.pipeline_id, j.purpose, j.shard, j.platform, j.gpus, j.attempt, j.seconds,
       j.created_at, j.submitted_at, j.ended_at, p.ended_at AS pipeline_ended_at, c.repository,
       s.stage, s.phase
FROM jobs j JOIN changes c ON c.id = j.change_id JOIN pipelines p ON p.id = j.pipeline_id
LEFT JOIN shards s ON s.pipeline_id = j.pipeline_id AND s.name = j.shard
WHERE j.submitted_at IS NOT NULL AND j.ended_at IS NOT NULL
"""
_PHASE_ENDS = """
SELECT s.pipeline_id, s.phase, MAX(j.ended_at) AS ended_at
FROM shards s JOIN needs n ON n.shard_id = s.id JOIN jobs j ON j.id = n.job_id
WHERE j.ended_at IS NOT NULL GROUP BY s.pipeline_id, s.phase
"""
# An entry of a stopped job does not point at its result, so the two are matched by fingerprint.
_REASONS = """
SELECT job_id, why, COUNT(*), SUM(seconds) FROM (
    SELECT DISTINCT r.id, r.job_id, n.why, r.seconds
    FROM needs n JOIN shards s ON s.id = n.shard_id
    JOIN jobs j ON j.id = n.job_id AND j.pipeline_id = s.pipeline_id
    JOIN results r ON r.change_id = j.change_id AND r.fingerprint = n.fingerprint AND r.job_id = j.id
    WHERE n.why IS NOT NULL
) AS reruns GROUP BY job_id, why
"""
_RETRIED = """
SELECT job_id, tests FROM results WHERE id IN (
    SELECT result_id FROM test_runs WHERE outcome IN ('failed', 'flaky')
)
"""


def _shares_of_jobs(connection: sa.Connection) -> Iterator[_Share]:
    phase_ends = defaultdict(list)
    for pipeline, phase, end in connection.execute(sa.text(_PHASE_ENDS).columns(ended_at=sa.DateTime)):
        phase_ends[pipeline].append((phase, end))
    reasons = defaultdict(list)
    for job_id, why, count, seconds in connection.execute(sa.text(_REASONS)):
        kind, path, *_ = json.loads(why)
        reasons[job_id].append((kind, path, count, seconds))
    retry_seconds = _retry_seconds(connection)
    times = dict.fromkeys(("created_at", "submitted_at", "ended_at", "pipeline_ended_at"), sa.DateTime)
    for job in connection.execute(sa.text(_JOBS).columns(**times)).all():
        shares = [("wait", "", job.platform, _wait(job, phase_ends[job.pipeline_id]), 1)]
        shares += [
            ("file", job.repository, _storable(path), job.gpus * seconds, count)
            for kind, path, count, seconds in reasons[job.id]
            if kind == "file" and path
        ]
        if job.gpus:
            spent = job.gpus * job.seconds
            shares += [
                ("stage", job.repository, job.stage or job.shard.removesuffix("-Probe"), spent, 1),
                ("platform", "", job.platform, spent, 1),
                ("change", job.repository, str(job.change_id), spent, 1),
            ]
            again = [seconds for kind, _, _, seconds in reasons[job.id] if kind in ("failed", "predecessor")]
            if again and job.attempt == 1:
                shares.append(("retry", "", "failed_entries", job.gpus * sum(again), 1))
            if job.purpose == "cause" or job.attempt > 1:
                shares.append(
                    ("retry", "", "base_trials" if job.purpose == "cause" else "lost_jobs", spent, 1)
                )
            elif retry_seconds[job.id]:
                shares.append(("retry", "", "failed_tests", min(job.gpus * retry_seconds[job.id], spent), 1))
        for kind, repository, name, seconds, count in shares:
            yield kind, repository, name, job.id, job.ended_at, seconds, count


def _retry_seconds(connection: sa.Connection) -> dict[str, float]:
    """Older jobs did not time their retries, so take each to have been as long as the test's first run."""
    by_test: dict[str, dict[str, float]] = defaultdict(dict)
    for job_id, tests in connection.execute(sa.text(_RETRIED)):
        for test in json.loads(tests):
            if test["outcome"] in ("failed", "flaky"):
                by_test[job_id][test["id"]] = test.get("seconds", 0) * max(test.get("attempts", 1) - 1, 0)
    return defaultdict(float, {job_id: sum(seconds.values()) for job_id, seconds in by_test.items()})


def _wait(job: Any, phase_ends: list[tuple[int, datetime]]) -> float:
    unblocked = []
    if job.purpose == "probe" and job.pipeline_ended_at:
        unblocked = [job.pipeline_ended_at]
    elif job.purpose == "verdict" and job.attempt == 1:
        unblocked = [end for phase, end in phase_ends if phase < (job.phase or 0)]
    ready = min(max([job.created_at, *unblocked]), job.submitted_at)
    with_executor = (job.ended_at - job.submitted_at).total_seconds() - job.seconds if job.seconds > 0 else 0
    return float((job.submitted_at - ready).total_seconds() + max(0, with_executor))


def _storable(path: str) -> str:
    """Replace what the databases refuse, and keep within PostgreSQL's limit on an index row."""
    return path.replace("\0", "?").encode(errors="replace")[:2000].decode(errors="ignore")


def _insert(connection: sa.Connection, table: sa.TableClause, rows: Iterator[tuple[Any, ...]]) -> None:
    while batch := [dict(zip(table.c.keys(), row, strict=True)) for row in islice(rows, _BATCH)]:
        connection.execute(table.insert(), batch)
