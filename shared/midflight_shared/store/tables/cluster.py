"""Workers, their jobs, and their providers' catalogs."""

from typing import Any

from sqlalchemy import Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, partial_index, table_of


class WorkerRow(SQLModel, table=True):
    """One incarnation of a worker, and its lease."""

    __tablename__ = "workers"

    id: str = Field(primary_key=True)
    name: str
    status: str  # ready, draining or lost
    capacity: int
    providers: dict[str, str | None] = Field(sa_type=Json)  # name → why it cannot run, if so
    sandbox_problem: str | None = None  # why it cannot make a sandbox, if so
    shortage: str | None = None  # what its host lacks, while that holds `capacity` down
    hearing: bool = False  # whether its own messages come back through Redis
    expires_at: float = Field(sa_type=Double)
    started_at: float = Field(sa_type=Double)


class JobRow(SQLModel, table=True):
    """Work that someone waits for a worker to do. Turns have their own table."""

    __tablename__ = "jobs"
    __table_args__ = (partial_index("open_jobs", "worker_id", where="result IS NULL"),)

    id: str = Field(primary_key=True)
    kind: str
    worker_id: str
    arguments: dict[str, Any] = Field(sa_type=Json)
    result: dict[str, Any] | None = Field(default=None, sa_type=Json)
    created_at: float = Field(sa_type=Double, index=True)
    trace: dict[str, str] | None = Field(default=None, sa_type=Json)  # its request's, if traced


class CatalogRow(SQLModel, table=True):
    __tablename__ = "catalogs"

    provider: str = Field(primary_key=True)
    credential: str = Field(primary_key=True)  # a digest of its keys; empty for the provider's own
    fingerprint: str  # of the definition and the secrets' versions, so that a change is probed
    catalog: dict[str, Any] = Field(sa_type=Json)
    probed_at: float = Field(sa_type=Double)


WORKERS = table_of(WorkerRow)
JOBS = table_of(JobRow)
CATALOGS = table_of(CatalogRow)
