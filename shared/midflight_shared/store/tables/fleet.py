"""What many sessions derive their config from: the policy, teams, secrets and agents."""

from sqlalchemy import Double, LargeBinary
from sqlmodel import Field, SQLModel

from midflight.types import Config
from midflight_shared.store.tables.columns import Json, Timing, table_of


class LimitColumns(SQLModel):
    """A layer of limits: the policy, or a team. A list that is null allows everything."""

    max_permission_mode: str | None = None
    disabled_tools: dict[str, list[str]] = Field(default={}, sa_type=Json)
    require_sandbox: bool = False
    allowed_providers: list[str] | None = Field(default=None, sa_type=Json)
    allowed_models: list[str] | None = Field(default=None, sa_type=Json)
    revision: int = 0
    updated_by: str = ""
    updated_at: float = Field(default=0, sa_type=Double)

    @property
    def whose(self) -> str:
        return "the policy"


class ClusterRow(LimitColumns, table=True):
    """The single row: the policy, and the means to check `SECRET_KEY`."""

    __tablename__ = "cluster"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    salt: bytes = Field(sa_type=LargeBinary)
    key_check: bytes = Field(sa_type=LargeBinary)


class TeamRow(LimitColumns, table=True):
    __tablename__ = "teams"

    name: str = Field(primary_key=True)
    agents: list[str] | None = Field(default=None, sa_type=Json)
    repositories: list[str] | None = Field(default=None, sa_type=Json)
    max_running: int | None = None
    budget_usd: float | None = Field(default=None, sa_type=Double)
    budget_period: str = "month"

    @property
    def whose(self) -> str:
        return f"team {self.name}"


class SecretRow(SQLModel, table=True):
    __tablename__ = "secrets"

    name: str = Field(primary_key=True)
    version: int
    sealed: bytes | None = Field(sa_type=LargeBinary)  # null once deleted: versions never repeat
    updated_by: str
    updated_at: float = Field(sa_type=Double)


class AgentRow(SQLModel, table=True):
    __tablename__ = "agents"

    name: str = Field(primary_key=True)
    provider: str
    config: Config = Field(sa_type=Json)
    names_model: bool = False  # false if `model` is a default that we wrote down
    aside: dict[str, Config] | None = Field(default=None, sa_type=Json)  # earlier providers' keys
    timing: Timing = Field(default={}, sa_type=Json)
    revision: int
    updated_by: str
    updated_at: float = Field(sa_type=Double)


class RevisionRow(SQLModel, table=True):
    __tablename__ = "agent_revisions"

    agent: str = Field(primary_key=True)
    revision: int = Field(primary_key=True)
    provider: str | None = None
    config: Config = Field(sa_type=Json)
    by: str
    created_at: float = Field(sa_type=Double)


class CatchUpRow(SQLModel, table=True):
    """An edit that sessions without a process have yet to be derived again for."""

    __tablename__ = "catch_ups"

    id: str = Field(primary_key=True)
    agent: str | None  # null for every session
    after: str = ""  # the last session that is done


CATCH_UPS = table_of(CatchUpRow)
CLUSTER = table_of(ClusterRow)
TEAMS = table_of(TeamRow)
SECRETS = table_of(SecretRow)
AGENTS = table_of(AgentRow)
REVISIONS = table_of(RevisionRow)
