"""The stored limits that a session is held to."""

from sqlalchemy import bindparam, select

from midflight_shared.rules.limits import Limits
from midflight_shared.store.tables.fleet import CLUSTER, TEAMS, ClusterRow, LimitColumns, TeamRow
from midflight_shared.store.unit import Tx

_POLICY = select(*(CLUSTER.c[name] for name in LimitColumns.model_fields))
TEAM = select(TEAMS).where(TEAMS.c.name == bindparam("name"))


def policy_of(tx: Tx) -> ClusterRow:
    return tx.once("policy", lambda: tx.all(ClusterRow, _POLICY)[0])


def team_named(tx: Tx, name: str) -> TeamRow | None:
    return tx.once(("team", name), lambda: tx.first(TeamRow, TEAM, name=name))


def policy_limits(policy: ClusterRow, provider: str) -> Limits:
    tools = tuple(policy.disabled_tools.get(provider, ()))
    return Limits(policy.max_permission_mode, tools, policy.require_sandbox)


def allows_provider(policy: ClusterRow, provider: str) -> bool:
    return policy.allowed_providers is None or provider in policy.allowed_providers
