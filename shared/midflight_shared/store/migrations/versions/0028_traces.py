"""The trace that a turn or a job belongs to."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    op.add_column("turns", sa.Column("trace", sa.Text()))
    op.add_column("jobs", sa.Column("trace", sa.Text()))
