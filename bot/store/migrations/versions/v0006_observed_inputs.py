"""Adds the records of what results read. Older results have none, and stay as history."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "input_records",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("used_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_input_records")),
    )
    op.create_index(op.f("ix_input_records_used_at"), "input_records", ["used_at"])
    op.add_column("results", sa.Column("inputs", sa.Text()))
    op.add_column("results", sa.Column("reuse_key", sa.Text()))
    for source in ("change_id", "landed_on_id"):
        op.create_index(op.f(f"ix_results_{source}_reuse_key"), "results", [source, "reuse_key"])
    op.add_column("pipelines", sa.Column("comparisons", sa.Text()))
    op.add_column("needs", sa.Column("whole", sa.Text()))
