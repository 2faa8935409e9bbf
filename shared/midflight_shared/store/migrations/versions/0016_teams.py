"""Teams, the models that a policy allows, and a token's team and expiry."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("cluster", sa.Column("allowed_models", sa.Text()))
    op.add_column("tokens", sa.Column("team", sa.String()))
    op.add_column("tokens", sa.Column("expires_at", sa.Double()))
    op.create_table(
        "teams",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("max_permission_mode", sa.String()),
        sa.Column("disabled_tools", sa.Text(), nullable=False),
        sa.Column("require_sandbox", sa.Boolean(), nullable=False),
        sa.Column("allowed_providers", sa.Text()),
        sa.Column("allowed_models", sa.Text()),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("updated_by", sa.String(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("agents", sa.Text()),
        sa.Column("repositories", sa.Text()),
        sa.Column("max_running", sa.Integer()),
        sa.Column("budget_usd", sa.Double()),
        sa.Column("budget_period", sa.String(), nullable=False),
    )
