"""The session that a stored reply is about."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("idempotency_keys", sa.Column("session_id", sa.String()))
    op.create_index("ix_idempotency_keys_session_id", "idempotency_keys", ["session_id"])
