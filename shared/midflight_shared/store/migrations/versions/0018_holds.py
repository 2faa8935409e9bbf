"""What holds a session's turns back."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("hold", sa.String()))
    op.add_column("sessions", sa.Column("held_generation", sa.Integer()))
    op.add_column(
        "sessions", sa.Column("has_slot", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for name, columns, where in (
        ("team_slots", ["team"], sa.text("has_slot")),
        ("held_sessions", ["hold", "team"], sa.text("hold IS NOT NULL")),
    ):
        op.create_index(name, "sessions", columns, sqlite_where=where, postgresql_where=where)
