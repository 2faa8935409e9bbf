"""What grows with a conversation: its events, and the program's own history."""

from sqlalchemy import BigInteger, LargeBinary
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import table_of


class EventBatchRow(SQLModel, table=True):
    """Consecutive events of one session, as finished SSE frames."""

    __tablename__ = "events"

    session_id: str = Field(primary_key=True)
    last_id: int = Field(primary_key=True, sa_type=BigInteger)
    first_id: int = Field(sa_type=BigInteger)
    frames: bytes = Field(sa_type=LargeBinary)


class HistoryRow(SQLModel, table=True):
    """A piece of one of the provider's own files, encrypted."""

    __tablename__ = "history"

    session_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    start: int = Field(primary_key=True, sa_type=BigInteger)
    sealed: bytes = Field(sa_type=LargeBinary)
    # Of the plain content, to compare a file with. Null until a released row is first fetched.
    size: int | None = None
    digest: bytes | None = Field(default=None, sa_type=LargeBinary)


EVENTS = table_of(EventBatchRow)
HISTORY = table_of(HistoryRow)
