"""What it takes to give places to sessions in a fair order."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("placed_at", sa.Double()))
    op.add_column("sessions", sa.Column("waiting_since", sa.Double()))
    op.add_column("sessions", sa.Column("waiting_reason", sa.String()))
    op.add_column(
        "sessions", sa.Column("failed_starts", sa.Integer(), nullable=False, server_default="0")
    )
    op.create_index("places_by_caller", "sessions", ["created_by", "placed_at"])
