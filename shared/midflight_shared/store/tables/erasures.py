"""What every worker must erase from its disk."""

from sqlalchemy import Double
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict

from midflight_shared.store.tables.columns import Json, table_of


class Trace(TypedDict):
    """Enough to find what one provider's program has kept of a session."""

    provider: str
    conversations: list[str]  # the program's own ids
    workspace: str
    env: dict[str, str]  # those of the session's variables that move the program's folders


class ErasureRow(SQLModel, table=True):
    """It holds ids and paths only. It stays for good, since a worker may be away for any time."""

    __tablename__ = "erasures"

    session_id: str = Field(primary_key=True)
    created_at: float = Field(sa_type=Double, index=True)
    own_folder: str | None  # null if another session or an agent has named it
    traces: list[Trace] = Field(sa_type=Json)


ERASURES = table_of(ErasureRow)
