"""Where a conversation can be forked, and the forks that are being made."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.create_table(
        "fork_points",
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("provider", sa.String(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("files", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session_id", "provider", "position"),
    )
    op.create_table(
        "fork_drafts",
        sa.Column("session_id", sa.String(), primary_key=True),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
