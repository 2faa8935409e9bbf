"""Models that have failed for their vendor's reasons, and that sessions with a fallback avoid."""

from sqlalchemy import Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, table_of


class CooldownRow(SQLModel, table=True):
    """Each failure adds a row, so that a hundred sessions failing at once contend for none."""

    __tablename__ = "cooldowns"

    id: str = Field(primary_key=True)
    provider: str
    model: str | None
    credential: str  # a digest of the key's name and version
    reason: str = Field(sa_type=Json)
    until: float = Field(sa_type=Double)


COOLDOWNS = table_of(CooldownRow)
