"""Adds delivery errors, late writes, a rate limit for each installation, and the signatures of flakes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("inbox", sa.Column("error", sa.Text()))

    op.add_column("outbox", sa.Column("error", sa.Text()))
    op.add_column("outbox", sa.Column("failing_since", sa.DateTime()))
    op.add_column("outbox", sa.Column("refused", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("outbox", sa.Column("repost_at", sa.DateTime()))
    op.add_column("outbox", sa.Column("watch_until", sa.DateTime()))
    op.create_index(op.f("ix_outbox_watch_until"), "outbox", ["watch_until"])

    op.add_column("cursors", sa.Column("error", sa.Text()))
    op.add_column("cursors", sa.Column("renamed_to", sa.Text()))
    op.add_column("cursors", sa.Column("reviews_read", sa.Text(), nullable=False, server_default="{}"))
    op.add_column(
        "cursors", sa.Column("last_change_checked", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("cursors", sa.Column("last_message_checked", _ID, nullable=False, server_default="0"))

    op.add_column("forge_writes", sa.Column("installation", sa.Text(), nullable=False, server_default=""))

    # Earlier flakes get no signature: their retries were not fair, so they are no evidence.
    op.add_column("test_runs", sa.Column("signature", sa.Text()))
    flaked = sa.text("signature IS NOT NULL")
    op.create_index(
        op.f("ix_test_runs_repository_id"),
        "test_runs",
        ["repository", "id"],
        sqlite_where=flaked,
        postgresql_where=flaked,
    )
    op.add_column("shards", sa.Column("base_entries", sa.Text()))
