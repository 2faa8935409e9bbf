"""What was spent. These rows hold no prompt or reply, and outlive their sessions.

Their keys cannot be null, so an empty text stands for no team, agent or model.
"""

from sqlalchemy import BigInteger, Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import table_of

DAY_SECONDS = 86_400


class _Amounts(SQLModel):
    turns: int = Field(default=0, sa_type=BigInteger)
    input_tokens: int | None = Field(default=None, sa_type=BigInteger)
    output_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cached_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cost_usd: float | None = Field(default=None, sa_type=Double)


class UsageLineRow(_Amounts, table=True):
    """What one turn spent on one model. Each turn is counted in one of its lines."""

    __tablename__ = "usage_lines"

    session_id: str = Field(primary_key=True)
    turn_id: str = Field(primary_key=True)  # empty until the turn ends
    provider: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    created_by: str
    team: str
    agent: str
    at: float = Field(sa_type=Double, index=True)  # the turn's end or, until then, its last call
    day: int  # of `at`, counted from 1970 in UTC


class UsageDayRow(_Amounts, table=True):
    """The sum of a day's lines, so that a report reads few rows."""

    __tablename__ = "usage_days"

    day: int = Field(primary_key=True)
    created_by: str = Field(primary_key=True)
    team: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    provider: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    lines: int = Field(sa_type=BigInteger)


class TeamDayRow(SQLModel, table=True):
    """The cost of a team's model calls that ended on one day, for its budget."""

    __tablename__ = "team_days"

    team: str = Field(primary_key=True)
    day: int = Field(primary_key=True)
    cost_usd: float = Field(sa_type=Double)


AMOUNTS = tuple(_Amounts.model_fields)
USAGE_LINES = table_of(UsageLineRow)
USAGE_DAYS = table_of(UsageDayRow)
TEAM_DAYS = table_of(TeamDayRow)
