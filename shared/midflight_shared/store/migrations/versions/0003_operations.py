"""Totals for the metrics, and tombstones for retention."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "metrics",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("labels", sa.String(), nullable=False),
        sa.Column("part", sa.String(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "labels", "part"),
    )
    op.create_table(
        "tombstones",
        sa.Column("session_id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("session_id"),
    )
