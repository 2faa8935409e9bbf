"""How many steers a session has open."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column(
        "sessions", sa.Column("open_steers", sa.Integer(), nullable=False, server_default="0")
    )
