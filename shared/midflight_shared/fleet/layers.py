"""What the policy and a team have in common: each is a layer of limits."""

from typing import Any

from sqlalchemy import ColumnElement, select

from midflight.types import Policy, PolicyRequest
from midflight_shared.access.callers import Caller
from midflight_shared.errors import InvalidConfig
from midflight_shared.rules.keys import MODE_LIMIT, parse_value, warnings_of
from midflight_shared.rules.limits import model_problem
from midflight_shared.rules.modes import LOOSEST_MODE
from midflight_shared.rules.permissions import tightening
from midflight_shared.rules.providers import MODE_SPELLINGS
from midflight_shared.sessions.limits import allows, limits_in
from midflight_shared.settings import Settings
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import CLUSTER, ClusterRow, LimitColumns
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_LIVE = select(SESSIONS.c.provider, SESSIONS.c.observed, SESSIONS.c.running_turn).where(
    SESSIONS.c.worker_id.is_not(None), SESSIONS.c.observed.is_not(None)
)


def lock_limits(tx: Tx) -> ClusterRow:
    """A new team has no row to lock, so all who edit limits take turns on the policy's."""
    return tx.all(ClusterRow, select(CLUSTER).with_for_update())[0]


def layer_view(tx: Tx, layer: LimitColumns, etag: str, *governed: ColumnElement[bool]) -> Policy:
    live = tx.all(SessionRow, _LIVE.where(*governed))
    found = {
        "warnings": warnings_about(tx.settings, layer),
        "unconfirmed_sessions": sum(_may_exceed(tx, layer, session) for session in live),
        "etag": etag,
    }
    return Policy.model_validate(columns_of(layer) | found)


def stamp(tx: Tx, caller: Caller, layer: LimitColumns) -> dict[str, Any]:
    return {"revision": layer.revision + 1, "updated_by": caller.name, "updated_at": tx.now}


def warnings_about(settings: Settings, layer: LimitColumns) -> dict[str, str]:
    return {
        f"{key}.{provider}": warning
        for provider, names in layer.disabled_tools.items()
        if provider in settings.traits
        for key, warning in warnings_of(
            {"disabled_tools": names}, settings.traits[provider]
        ).items()
    }


def _may_exceed(tx: Tx, layer: LimitColumns, session: SessionRow) -> bool:
    assert session.observed is not None
    held = session.observed["config"]
    limits = limits_in(tx, layer, session.provider, held)
    if not allows(layer.allowed_providers, session.provider) or model_problem(held, limits):
        return True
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


def checked(settings: Settings, request: PolicyRequest) -> dict[str, Any]:
    """The columns that a request stands for."""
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
    return {
        **request.model_dump(),
        MODE_LIMIT: mode,
        "disabled_tools": tools,
        "require_sandbox": bool(request.require_sandbox),
    }
