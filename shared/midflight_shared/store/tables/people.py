"""The people who have signed in by OpenID Connect."""

from sqlalchemy import Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import table_of


class PersonRow(SQLModel, table=True):
    __tablename__ = "people"

    id: str = Field(primary_key=True)  # a digest of the issuer and the subject
    name: str = Field(unique=True)  # chosen at the first sign-in, and never changed
    created_at: float = Field(sa_type=Double)
    revoked_at: float | None = Field(default=None, sa_type=Double)


PEOPLE = table_of(PersonRow)
