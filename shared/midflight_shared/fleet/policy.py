"""The limits that hold for the whole cluster."""

from typing import Any

from midflight.types import Policy, PolicyRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.fleet.layers import checked, layer_view, lock_limits, stamp
from midflight_shared.node import Node
from midflight_shared.sessions.limits import policy_of
from midflight_shared.store.tables.fleet import ClusterRow
from midflight_shared.store.unit import Tx

# A client from before these fields existed must not lift them.
_KEPT_UNLESS_NAMED = {"require_sandbox", "allowed_providers", "allowed_models"}


def _etag(policy: ClusterRow) -> str:
    return f'"{policy.revision}"'


def get_policy(tx: Tx) -> Policy:
    policy = policy_of(tx)
    return layer_view(tx, policy, _etag(policy))


def save_policy(tx: Tx, caller: Caller, policy: ClusterRow, limits: dict[str, Any]) -> None:
    before = {key: getattr(policy, key) for key in limits}
    tx.save(policy, **limits, **stamp(tx, caller, policy))
    audit(tx, caller.name, "policy.set", "policy", before, limits)


async def put_policy(
    node: Node, caller: Caller, request: PolicyRequest, if_match: str | None
) -> Policy:
    kept = _KEPT_UNLESS_NAMED - request.model_fields_set
    limits = {key: new for key, new in checked(node.settings, request).items() if key not in kept}

    def put(tx: Tx) -> Notice:
        policy = lock_limits(tx)
        require_match(if_match, _etag(policy))
        save_policy(tx, caller, policy, limits)
        return announce(tx, node)

    await await_fanout(node, await node.write(put))
    return await node.read(get_policy)
