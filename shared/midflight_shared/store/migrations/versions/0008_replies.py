"""Replies that are read without their events, and history that is compared without a fetch."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_MOST_CHARACTERS = 4_000_000

_SESSIONS = sa.text("SELECT DISTINCT session_id FROM turns WHERE started_at IS NOT NULL")
_BATCHES = sa.text(
    "SELECT last_id, frames FROM events WHERE session_id = :id AND last_id > :after "
    "ORDER BY last_id LIMIT 100"
)
_TEXT = sa.text("SELECT text FROM turns WHERE id = :id")
_SET_FINAL = sa.text("UPDATE turns SET final_start = :final_start WHERE id = :id")
_SET_TEXT = sa.text("UPDATE turns SET text = :text, text_truncated = :truncated WHERE id = :id")


def upgrade() -> None:
    op.add_column("turns", sa.Column("final_start", sa.Integer()))
    op.add_column("turns", sa.Column("text_truncated", sa.Boolean()))
    op.add_column("turns", sa.Column("started_event_id", sa.BigInteger()))
    op.add_column("history", sa.Column("size", sa.Integer()))
    op.add_column("history", sa.Column("digest", sa.LargeBinary()))
    op.create_table(
        "reply_pieces",
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("turn_id", sa.String(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("last_event_id", sa.BigInteger(), nullable=False),
        sa.Column("final_start", sa.Integer(), nullable=False),
        sa.Column("truncated", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("session_id", "turn_id", "start"),
    )
    connection = op.get_bind()
    for session_id in connection.scalars(_SESSIONS).all():
        _gather_replies(connection, session_id)


def _gather_replies(connection: sa.Connection, session_id: str) -> None:
    """Messages were not marked, so a tool call is taken to end one."""
    turn_id = None
    messages: list[list[str]] = []
    for event in _events(connection, session_id):
        data = event["data"]
        if event["type"] == "turn.started":
            turn_id, messages = event["turn_id"], [[]]
        elif turn_id is None or event["turn_id"] != turn_id:
            continue
        elif event["type"] == "turn.ended":
            _store(connection, turn_id, [text for text in map("".join, messages) if text])
            turn_id = None
        elif data.get("sessionUpdate") == "tool_call":
            messages.append([])
        elif data.get("sessionUpdate") == "agent_message_chunk":
            content = data.get("content")
            if isinstance(content, dict) and isinstance(content.get("text"), str):
                messages[-1].append(content["text"])
    if turn_id:  # still running, so it ends as a lost turn
        _store(connection, turn_id, [text for text in map("".join, messages) if text])


def _store(connection: sa.Connection, turn_id: str, messages: list[str]) -> None:
    stored = connection.scalar(_TEXT, {"id": turn_id})
    text = "".join(messages) if stored is None else json.loads(stored)
    if stored is None:
        kept = json.dumps(text[:_MOST_CHARACTERS], ensure_ascii=False)
        truncated = len(text) > _MOST_CHARACTERS
        connection.execute(_SET_TEXT, {"id": turn_id, "text": kept, "truncated": truncated})
    # An event that was cut has less than the stored text. The whole is then the last message.
    if len(messages) > 1 and text.endswith(messages[-1]):
        final_start = len(text) - len(messages[-1])
        connection.execute(_SET_FINAL, {"id": turn_id, "final_start": final_start})


def _events(connection: sa.Connection, session_id: str) -> Iterator[dict[str, Any]]:
    after = 0
    while batches := connection.execute(_BATCHES, {"id": session_id, "after": after}).all():
        after = batches[-1].last_id
        for batch in batches:
            for frame in bytes(batch.frames).split(b"\n\n")[:-1]:
                yield json.loads(frame.partition(b"\ndata: ")[2])
