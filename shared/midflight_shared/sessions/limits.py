"""The stored limits that a session is held to: the policy's, and its team's."""

from typing import Literal

from sqlalchemy import ColumnElement, bindparam, false, select, true

from midflight.types import Config
from midflight_shared.access.callers import Caller
from midflight_shared.cluster.catalogs import subject_of
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.rules.allowed_models import AllowedModels, aliases_in
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.store.prepared import prepared
from midflight_shared.store.tables.cluster import CATALOGS
from midflight_shared.store.tables.fleet import CLUSTER, TEAMS, ClusterRow, LimitColumns, TeamRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

Kind = Literal["agents", "repositories"]

_POLICY = prepared(select(*(CLUSTER.c[name] for name in LimitColumns.model_fields)))
TEAM = prepared(select(TEAMS).where(TEAMS.c.name == bindparam("name")))
# Even a stale catalog knows the aliases. The session's own credential has the last word.
_CATALOGS = (
    select(CATALOGS.c.catalog)
    .where(CATALOGS.c.provider == bindparam("provider"))
    .order_by(CATALOGS.c.credential == bindparam("credential"), CATALOGS.c.probed_at)
)


def policy_of(tx: Tx) -> ClusterRow:
    return tx.once("policy", lambda: tx.all(ClusterRow, _POLICY)[0])


def team_named(tx: Tx, name: str) -> TeamRow | None:
    return tx.once(("team", name), lambda: tx.first(TeamRow, TEAM, name=name))


def layers_of(tx: Tx, session: SessionRow) -> list[LimitColumns]:
    team = team_named(tx, session.team) if session.team else None
    return [policy_of(tx), team] if team else [policy_of(tx)]


def limits_of(tx: Tx, session: SessionRow, provider: str, config: Config) -> Limits:
    """All but its agent's. `config` says whose key the models' aliases are those of."""
    policy, *teams = (limits_in(tx, layer, provider, config) for layer in layers_of(tx, session))
    return policy & teams[0] if teams else policy


def limits_in(tx: Tx, layer: LimitColumns, provider: str, config: Config) -> Limits:
    models = AllowedModels()
    if layer.allowed_models is not None and provider in tx.settings.providers:
        models = AllowedModels(
            {layer.whose: layer.allowed_models}, aliases_of(tx, provider, config)
        )
    return Limits(
        mode=layer.max_permission_mode,
        tools=tuple(layer.disabled_tools.get(provider, ())),
        sandbox=layer.require_sandbox,
        team_budget=isinstance(layer, TeamRow) and layer.budget_usd is not None,
        models=models,
    )


def aliases_of(tx: Tx, provider: str, config: Config) -> dict[str, str]:
    subject = {"provider": provider, "credential": subject_of(tx, provider, config).credential}

    def read() -> dict[str, str]:
        return aliases_in(map(Catalog.model_validate, tx.connection.scalars(_CATALOGS, subject)))

    return tx.once(("aliases", *subject.values()), read)


def allows(listed: list[str] | None, name: str | None) -> bool:
    return listed is None or name in listed


def why_barred(tx: Tx, session: SessionRow, provider: str) -> tuple[str, str] | None:
    """What the session is made of that a layer does not list, and why that stops it."""
    if session.team:
        team = team_named(tx, session.team)
        if team is None:
            return "team", f"team {session.team!r} was deleted"
        if not allows(team.agents, session.agent):
            return "agent", _only_these(team, "agents")
        if session.repository and not allows(team.repositories, session.repository["name"]):
            return "repository", _only_these(team, "repositories")
    for layer in layers_of(tx, session):
        if not allows(layer.allowed_providers, provider):
            return "provider", f"{layer.whose}'s allowed_providers does not list {provider}"
    return None


def _only_these(team: TeamRow, kind: Kind) -> str:
    return f"{team.whose} uses only its {kind} ({', '.join(getattr(team, kind)) or 'it has none'})"


def names_seen(tx: Tx, caller: Caller, kind: Kind) -> list[str] | None:
    """The agents or repositories that the caller sees. None for all."""
    if not caller.confined_to:
        return None
    team = team_named(tx, caller.confined_to)
    return getattr(team, kind) if team else []


def seen(tx: Tx, caller: Caller, kind: Kind, name: ColumnElement[str]) -> ColumnElement[bool]:
    names = names_seen(tx, caller, kind)
    return true() if names is None else name.in_(names) if names else false()


def require_seen(tx: Tx, caller: Caller, kind: Kind, name: str | None) -> None:
    """Another team's looks the same as one that does not exist."""
    if name and not allows(names_seen(tx, caller, kind), name):
        raise NotFound("agent" if kind == "agents" else "repository", name)


def require_usable(tx: Tx, caller: Caller, agent: str | None, repository: str | None) -> None:
    """Refuse a new session that is not made of the things of its creator's team."""
    if not caller.team:
        return
    team = team_named(tx, caller.team)
    if team is None:
        raise Refusal(403, "forbidden", f"Your team, {caller.team}, was deleted.")
    require_seen(tx, caller, "agents", agent)
    require_seen(tx, caller, "repositories", repository)
    if not allows(team.agents, agent):
        raise Refusal(403, "forbidden", f"Name an agent: {_only_these(team, 'agents')}.")
