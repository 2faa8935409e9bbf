"""Number rollouts in the database, and let those with canaries wait without a worker."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    # SQLite counts up only a primary key, so the table is made anew.
    op.execute("CREATE TABLE unnumbered_rollouts AS SELECT * FROM rollouts")
    op.drop_table("rollouts")
    rollouts = op.create_table(
        "rollouts",
        sa.Column("number", sa.Integer(), nullable=False),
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
        sa.PrimaryKeyConstraint("number"),
    )
    # Stored rollouts have been ordered by their ids, and keep that order.
    names = [column.name for column in rollouts.columns if column.name != "number"]
    unnumbered = sa.table("unnumbered_rollouts", *map(sa.column, names))
    op.execute(rollouts.insert().from_select(names, unnumbered.select().order_by(unnumbered.c.id)))
    op.drop_table("unnumbered_rollouts")

    op.create_index("ix_rollouts_id", "rollouts", ["id"], unique=True)
    op.create_index("ix_rollouts_created_by", "rollouts", ["created_by"])
    _partial_index("due_rollouts", where="due")
    _partial_index("rollouts_on_trial", where="phase IN ('choosing', 'proving')")
    op.add_column("rollout_targets", sa.Column("judged_generation", sa.Integer(), nullable=True))


def _partial_index(name: str, *, where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, "rollouts", ["id"], sqlite_where=condition, postgresql_where=condition)
