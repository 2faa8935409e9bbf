"""The secret key that a rotation brings in. The one that it replaces is in `cluster`."""

from sqlalchemy import LargeBinary
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import table_of


class NextKeyRow(SQLModel, table=True):
    """The single row, from the start of a rotation to its end."""

    __tablename__ = "next_key"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    salt: bytes = Field(sa_type=LargeBinary)
    key_check: bytes = Field(sa_type=LargeBinary)


NEXT_KEY = table_of(NextKeyRow)
