"""What sessions and agents keep of each provider that they have used."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("first_provider", sa.String()))
    for name in ("aside", "conversations", "on_fallback"):
        op.add_column("sessions", sa.Column(name, sa.Text()))
    op.add_column("agents", sa.Column("aside", sa.Text()))
    op.add_column("agent_revisions", sa.Column("provider", sa.String()))
