"""What every worker must erase from its disk."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.create_table(
        "erasures",
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("own_folder", sa.String(), nullable=True),
        sa.Column("traces", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session_id"),
    )
    op.create_index("ix_erasures_created_at", "erasures", ["created_at"])
