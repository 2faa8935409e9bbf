"""Usage in rows of its own, with the turns that ended before."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"

_AMOUNTS = "turns, input_tokens, output_tokens, cached_tokens, cost_usd"
_GROUP = "day, created_by, team, agent, provider, model"
_COPY_TURNS = f"""
INSERT INTO usage_lines (session_id, turn_id, at, {_GROUP}, {_AMOUNTS})
SELECT s.id, t.id, t.ended_at, {{day}}, s.created_by, COALESCE(s.team, ''), COALESCE(s.agent, ''),
    s.provider, COALESCE(t.model, ''),
    1, t.input_tokens, t.output_tokens, t.cached_tokens, t.cost_usd
FROM turns t JOIN sessions s ON s.id = t.session_id
WHERE t.started_at IS NOT NULL AND t.ended_at IS NOT NULL
"""
_SUM_DAYS = f"""
INSERT INTO usage_days ({_GROUP}, lines, {_AMOUNTS})
SELECT {_GROUP}, COUNT(*),
    SUM(turns), SUM(input_tokens), SUM(output_tokens), SUM(cached_tokens), SUM(cost_usd)
FROM usage_lines GROUP BY {_GROUP}
"""


def upgrade() -> None:
    op.create_table(
        "usage_lines",
        *_texts("session_id", "turn_id", "provider", "model", "created_by", "team", "agent"),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        *_amounts(),
        sa.PrimaryKeyConstraint("session_id", "turn_id", "provider", "model"),
    )
    op.create_index("ix_usage_lines_at", "usage_lines", ["at"])
    op.create_table(
        "usage_days",
        sa.Column("day", sa.Integer(), nullable=False),
        *_texts("created_by", "team", "agent", "provider", "model"),
        sa.Column("lines", sa.BigInteger(), nullable=False),
        *_amounts(),
        sa.PrimaryKeyConstraint("day", "created_by", "team", "agent", "provider", "model"),
    )
    op.create_table(
        "team_days",
        *_texts("team"),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("team", "day"),
    )
    # PostgreSQL's cast rounds, and not every SQLite has FLOOR.
    floor = "" if op.get_bind().dialect.name == "sqlite" else "FLOOR"
    op.execute(_COPY_TURNS.format(day=f"CAST({floor}(t.ended_at / 86400) AS INTEGER)"))
    op.execute(_SUM_DAYS)


def _texts(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.String(), nullable=False) for name in names]


def _amounts() -> list[sa.Column[Any]]:
    return [
        sa.Column("turns", sa.BigInteger(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("cached_tokens", sa.BigInteger()),
        sa.Column("cost_usd", sa.Double()),
    ]
