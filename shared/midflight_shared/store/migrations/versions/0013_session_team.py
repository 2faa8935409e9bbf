"""A session's team."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("team", sa.String()))
    op.create_index("ix_sessions_team", "sessions", ["team"])
