"""Adds check runs to the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("outbox", sa.Column("check_run", sa.Text()))
    op.add_column("outbox", sa.Column("annotations_sent", sa.Integer(), nullable=False, server_default="0"))
