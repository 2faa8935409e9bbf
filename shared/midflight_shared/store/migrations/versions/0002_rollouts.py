"""Rollouts, and the sessions that each selected."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "rollouts",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("selector", sa.Text(), nullable=False),
        sa.Column("config", sa.Text(), nullable=False),
        sa.Column("canary", sa.Integer(), nullable=True),
        sa.Column("when", sa.String(), nullable=False),
        sa.Column("created_by", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("phase", sa.String(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("undone_by", sa.String(), nullable=True),
        sa.Column("due", sa.Boolean(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("worker_id", sa.String(), nullable=True),
        sa.Column("worker_name", sa.String(), nullable=True),
        sa.Column("claimed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_rollouts_created_by", "rollouts", ["created_by"])
    _partial_index("due_rollouts", "rollouts", "id", where="due")
    op.create_table(
        "rollout_targets",
        sa.Column("rollout_id", sa.String(), nullable=False),
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("result", sa.String(), nullable=False),
        sa.Column("report", sa.Text(), nullable=True),
        sa.Column("writes", sa.Text(), nullable=True),
        sa.Column("awaited", sa.Text(), nullable=True),
        sa.Column("canary", sa.String(), nullable=True),
        sa.Column("next_position", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("rollout_id", "session_id"),
    )
    for column in ("stage", "result"):
        columns = ["rollout_id", column, "session_id"]
        op.create_index(f"targets_by_{column}", "rollout_targets", columns)
    op.create_index("targets_by_session", "rollout_targets", ["session_id", "rollout_id"])
    _partial_index("awaited_targets", "rollout_targets", "rollout_id", where="awaited IS NOT NULL")
    _partial_index("canary_targets", "rollout_targets", "rollout_id", where="canary IS NOT NULL")


def _partial_index(name: str, table: str, column: str, *, where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, [column], sqlite_where=condition, postgresql_where=condition)
