"""Adds merge commits, the results that a merge hands to its branch, and the fleet's reported software."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("changes", sa.Column("merged_head", sa.Text()))
    op.add_column("changes", sa.Column("sources", sa.Text()))
    op.add_column("pipelines", sa.Column("merge_commit", sa.Text()))
    op.add_column("pipelines", sa.Column("landed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("jobs", sa.Column("kept_until", sa.DateTime()))
    op.add_column("results", sa.Column("landed_on_id", sa.Integer()))
    op.create_index(op.f("ix_results_landed_on_id_fingerprint"), "results", ["landed_on_id", "fingerprint"])

    op.create_table(
        "reported_software",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("outdated", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name=op.f("fk_reported_software_job_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "scope", name=op.f("pk_reported_software")),
    )
    for columns in (["scope", "node", "started_at"], ["scope", "version"]):
        op.create_index(op.f(f"ix_reported_software_{'_'.join(columns)}"), "reported_software", columns)
