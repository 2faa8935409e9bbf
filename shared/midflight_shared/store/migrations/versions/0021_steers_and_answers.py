"""Steers, a turn's provider and output schema, and what an approval asks and is answered."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("turns", sa.Column("provider", sa.String()))
    op.execute(
        "UPDATE turns SET provider = (SELECT provider FROM sessions WHERE id = turns.session_id)"
        " WHERE started_at IS NOT NULL"
    )
    op.add_column("turns", sa.Column("output_schema", sa.Text()))
    failed = sa.text("status = 'failed'")
    op.create_index("failed_turns", "turns", ["id"], sqlite_where=failed, postgresql_where=failed)
    op.add_column("approvals", sa.Column("questions", sa.Text()))
    op.add_column("approvals", sa.Column("answer", sa.Text()))
    op.add_column("approvals", sa.Column("call_digest", sa.String()))
    op.add_column("approvals", sa.Column("standing", sa.Boolean()))
    op.create_table(
        "steers",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("session_id", sa.String(), nullable=False, index=True),
        sa.Column("turn_id", sa.String(), nullable=False),
        sa.Column("sent", sa.Boolean(), nullable=False),
        sa.Column("prompt", sa.Text(), nullable=False),
    )
