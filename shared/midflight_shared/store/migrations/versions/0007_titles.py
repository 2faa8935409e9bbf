"""Sessions get a title, from their first prompt."""

import json

import sqlalchemy as sa
from alembic import op

from midflight_shared.store.titles import folded, title_of

revision = "0007"
down_revision = "0006"

_FIRST_PROMPT = sa.text("SELECT prompt FROM turns WHERE session_id = :id ORDER BY position LIMIT 1")
_SET_TITLE = sa.text("UPDATE sessions SET title = :title, folded_title = :folded WHERE id = :id")


def upgrade() -> None:
    op.add_column("sessions", sa.Column("title", sa.String()))
    op.add_column("sessions", sa.Column("folded_title", sa.String()))
    connection = op.get_bind()
    for session_id in connection.scalars(sa.text("SELECT id FROM sessions")).all():
        prompt = connection.scalar(_FIRST_PROMPT, {"id": session_id})
        if prompt and (title := title_of(json.loads(prompt))):
            values = {"id": session_id, "title": title, "folded": folded(title)}
            connection.execute(_SET_TITLE, values)
