"""How far a session's conversation had got when its checkout was last saved."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("checkouts", sa.Column("conversation", sa.Text(), nullable=True))
    op.add_column("checkouts", sa.Column("rewound", sa.Boolean(), nullable=True))
