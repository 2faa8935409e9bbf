"""Catalogs by credential, the policy's new limits, and catching up after an edit."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    _key_catalogs_by_credential()
    op.add_column("workers", sa.Column("sandbox_problem", sa.String()))
    op.add_column("workers", sa.Column("shortage", sa.String()))
    op.add_column(
        "cluster",
        sa.Column("require_sandbox", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("cluster", sa.Column("allowed_providers", sa.Text()))
    op.add_column(
        "agents", sa.Column("names_model", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_table(
        "catch_ups",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("agent", sa.String()),
        sa.Column("after", sa.String(), nullable=False),
    )
    op.drop_index("ix_sessions_agent", "sessions")
    op.create_index("sessions_by_agent", "sessions", ["agent", "id"])


def _key_catalogs_by_credential() -> None:
    """Old fingerprints match no new one, so each is probed again before it is used."""
    rows = op.get_bind().execute(sa.text("SELECT * FROM catalogs")).mappings().all()
    op.drop_table("catalogs")
    catalogs = op.create_table(
        "catalogs",
        sa.Column("provider", sa.String(), nullable=False),
        sa.Column("credential", sa.String(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("catalog", sa.Text(), nullable=False),
        sa.Column("probed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("provider", "credential"),
    )
    for row in rows:
        # A program's hint could quote a key.
        catalog = json.dumps({**json.loads(row["catalog"]), "login_hint": None})
        op.bulk_insert(catalogs, [{**row, "credential": "", "catalog": catalog}])
