"""The limits that hold for the whole cluster."""

from typing import Any

from sqlalchemy import select, update

from midflight.types import Policy, PolicyRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.errors import InvalidConfig
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.node import Node
from midflight_shared.rules.keys import MODE_LIMIT, parse_value, warnings_of
from midflight_shared.rules.modes import LOOSEST_MODE
from midflight_shared.rules.permissions import tightening
from midflight_shared.rules.providers import MODE_SPELLINGS
from midflight_shared.sessions.limits import allows_provider, policy_limits, policy_of
from midflight_shared.settings import Settings
from midflight_shared.store.tables.fleet import CLUSTER, ClusterRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_LIVE = select(SESSIONS.c.provider, SESSIONS.c.observed, SESSIONS.c.running_turn).where(
    SESSIONS.c.worker_id.is_not(None), SESSIONS.c.observed.is_not(None)
)


def _etag(policy: ClusterRow) -> str:
    return f'"{policy.revision}"'


def get_policy(tx: Tx) -> Policy:
    policy = policy_of(tx)
    return Policy(
        max_permission_mode=policy.max_permission_mode,
        disabled_tools=policy.disabled_tools,
        require_sandbox=policy.require_sandbox,
        allowed_providers=policy.allowed_providers,
        warnings=_warnings(tx.settings, policy),
        unconfirmed_sessions=sum(_may_exceed(tx, policy, s) for s in tx.all(SessionRow, _LIVE)),
        etag=_etag(policy),
    )


def _warnings(settings: Settings, policy: ClusterRow) -> dict[str, str]:
    return {
        f"{key}.{provider}": warning
        for provider, names in policy.disabled_tools.items()
        if provider in settings.traits
        for key, warning in warnings_of(
            {"disabled_tools": names}, settings.traits[provider]
        ).items()
    }


def _may_exceed(tx: Tx, policy: ClusterRow, session: SessionRow) -> bool:
    assert session.observed is not None
    if not allows_provider(policy, session.provider):
        return True
    limits, held = policy_limits(policy, session.provider), session.observed["config"]
    ceiling = {**held, "disabled_tools": limits.tools, "sandbox": limits.sandbox}
    ceiling.pop("permission_mode", None)
    if limits.mode != LOOSEST_MODE:
        ceiling["permission_mode"] = limits.mode
    loose = tightening(held, ceiling)
    if session.running_turn or session.observed["background"]:
        return bool(loose)
    # An idle process does nothing until its next prompt, which carries the `turn` keys.
    traits = tx.settings.traits.get(session.provider)
    support = traits.keys if traits else {}
    return any(key not in support or support[key].applied != "turn" for key in loose)


def _checked(settings: Settings, request: PolicyRequest) -> dict[str, Any]:
    invalid = {}

    def parse(where: str, key: str, value: Any) -> Any:
        try:
            return parse_value(key, value, MODE_SPELLINGS)
        except ValueError as error:
            invalid[where] = str(error)

    unknown = f"not a provider; the providers are {', '.join(settings.providers)}"
    mode = parse(MODE_LIMIT, MODE_LIMIT, request.max_permission_mode)
    tools = {}
    for provider, names in (request.disabled_tools or {}).items():
        where = f"disabled_tools.{provider}"
        if provider not in settings.providers:
            invalid[where] = unknown
        elif names:
            tools[provider] = parse(where, "disabled_tools", names)
            if why := settings.traits[provider].why_undeniable(tools[provider] or ()):
                invalid[where] = why
    for provider in set(request.allowed_providers or ()) - settings.providers.keys():
        invalid[f"allowed_providers.{provider}"] = unknown
    if invalid:
        raise InvalidConfig(invalid)
    # A client from before these fields existed must not lift them.
    newer = {
        "require_sandbox": bool(request.require_sandbox),
        "allowed_providers": request.allowed_providers,
    }
    named = {name: value for name, value in newer.items() if name in request.model_fields_set}
    return {MODE_LIMIT: mode, "disabled_tools": tools, **named}


async def put_policy(
    node: Node, caller: Caller, request: PolicyRequest, if_match: str | None
) -> Policy:
    limits = _checked(node.settings, request)

    def put(tx: Tx) -> Notice:
        old = tx.all(ClusterRow, select(CLUSTER).with_for_update())[0]
        require_match(if_match, _etag(old))
        stamp = {"revision": old.revision + 1, "updated_by": caller.name, "updated_at": tx.now}
        tx.connection.execute(update(CLUSTER), {**limits, **stamp})
        before = {key: getattr(old, key) for key in limits}
        audit(tx, caller.name, "policy.set", "policy", before, limits)
        return announce(tx, node)

    await await_fanout(node, await node.write(put))
    return await node.read(get_policy)
