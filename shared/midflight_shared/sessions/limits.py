"""The stored limits that a session is held to."""

from sqlalchemy import select

from midflight_shared.rules.limits import Limits
from midflight_shared.store.tables.fleet import (
    CLUSTER,
    ClusterRow,
)
from midflight_shared.store.unit import Tx

_POLICY = select(
    CLUSTER.c.max_permission_mode,
    CLUSTER.c.disabled_tools,
    CLUSTER.c.require_sandbox,
    CLUSTER.c.allowed_providers,
    CLUSTER.c.revision,
    CLUSTER.c.updated_by,
    CLUSTER.c.updated_at,
)


def policy_of(tx: Tx) -> ClusterRow:
    return tx.once("policy", lambda: tx.all(ClusterRow, _POLICY)[0])


def policy_limits(policy: ClusterRow, provider: str) -> Limits:
    tools = tuple(policy.disabled_tools.get(provider, ()))
    return Limits(policy.max_permission_mode, tools, policy.require_sandbox)


def allows_provider(policy: ClusterRow, provider: str) -> bool:
    return policy.allowed_providers is None or provider in policy.allowed_providers
