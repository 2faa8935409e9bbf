"""What travels between an API node and a worker during an errand."""

from sqlalchemy import Double, LargeBinary
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import table_of


class ParcelPieceRow(SQLModel, table=True):
    __tablename__ = "parcels"

    session_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    created_at: float = Field(sa_type=Double)
    sealed: bytes = Field(sa_type=LargeBinary)


PARCELS = table_of(ParcelPieceRow)
