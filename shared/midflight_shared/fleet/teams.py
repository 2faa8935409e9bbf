"""Teams: a layer of limits between the policy and the agents."""

from typing import Any

from sqlalchemy import Table, delete, select

from midflight.types import Page
from midflight.types.fleet import Team, TeamRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.errors import NotFound
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.fleet.layers import checked, layer_view, lock_limits, stamp, warnings_about
from midflight_shared.node import Node
from midflight_shared.sessions.budgets import team_spent
from midflight_shared.sessions.limits import TEAM
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import AGENTS, TEAMS, TeamRow
from midflight_shared.store.tables.repositories import REPOSITORIES
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx


def _etag(team: TeamRow) -> str:
    # Revisions start again at 1 when a team is deleted and created anew.
    return f'"{team.revision}.{int(team.updated_at * 1000):x}"'


def team_view(tx: Tx, team: TeamRow) -> Team:
    layer = layer_view(tx, team, _etag(team), SESSIONS.c.team == team.name)
    own = {"warnings": team_warnings(tx, team), "spent_usd": team_spent(tx, team)}
    return Team.model_validate({**columns_of(team), **dict(layer), **own})


def team_warnings(tx: Tx, team: TeamRow) -> dict[str, str]:
    warnings = warnings_about(tx.settings, team)
    for table, names in ((AGENTS, team.agents), (REPOSITORIES, team.repositories)):
        if missing := _missing(tx, table, names):
            warnings[table.name] = f"Stored, but these do not exist: {', '.join(missing)}."
    return warnings


def _missing(tx: Tx, table: Table, names: list[str] | None) -> list[str]:
    if not names:
        return []
    existing = tx.connection.scalars(select(table.c.name).where(table.c.name.in_(names)))
    return sorted(set(names).difference(existing))


def get_team(tx: Tx, caller: Caller, name: str) -> Team:
    own = TEAMS.c.name == caller.team
    if team := tx.first(TeamRow, TEAM.where(caller.visible(own=own)), name=name):
        return team_view(tx, team)
    raise NotFound("team", name)


def list_teams(tx: Tx, caller: Caller, window: Window) -> Page[Team]:
    query = select(TEAMS).where(caller.visible(own=TEAMS.c.name == caller.team))
    found = read_page(tx, TeamRow, query, TEAMS.c.name, window)
    return page_of(found, lambda team: team_view(tx, team))


def stored_or_blank(tx: Tx, name: str) -> TeamRow:
    """A team that does not exist is at revision 0."""
    return tx.first(TeamRow, TEAM, name=name) or TeamRow(name=name)


def _limits(team: TeamRow) -> dict[str, Any] | None:
    fields = TeamRequest.model_fields
    return {name: getattr(team, name) for name in fields} if team.revision else None


def save_team(tx: Tx, caller: Caller, team: TeamRow, limits: dict[str, Any]) -> None:
    audit(tx, caller.name, "team.set", team.name, _limits(team), limits)
    if not team.revision:
        tx.insert(TEAMS, team)
    tx.save(team, **limits, **stamp(tx, caller, team))


def remove_team(tx: Tx, caller: Caller, name: str, if_match: str | None = None) -> None:
    team = tx.first(TeamRow, TEAM, name=name)
    if team is None:
        raise NotFound("team", name)
    require_match(if_match, _etag(team))
    tx.connection.execute(delete(TEAMS).where(TEAMS.c.name == name))
    audit(tx, caller.name, "team.delete", name, before=_limits(team))


async def put_team(
    node: Node, caller: Caller, name: str, request: TeamRequest, if_match: str | None
) -> Team:
    limits = checked(node.settings, request)

    def put(tx: Tx) -> tuple[TeamRow, Notice]:
        lock_limits(tx)
        team = stored_or_blank(tx, name)
        require_match(if_match, _etag(team))
        save_team(tx, caller, team, limits)
        return team, announce(tx, node)

    team, notice = await node.write(put)
    await await_fanout(node, notice)
    return await node.read(lambda tx: team_view(tx, team))


async def delete_team(node: Node, caller: Caller, name: str, if_match: str | None) -> None:
    def remove(tx: Tx) -> Notice:
        lock_limits(tx)
        remove_team(tx, caller, name, if_match)
        return announce(tx, node)

    await await_fanout(node, await node.write(remove))
