"""Teams, and people who leave."""

from fastapi import Response

from midflight.types import Name, Page
from midflight.types.access import Person
from midflight.types.fleet import Team, TeamRequest
from midflight.types.leaving import Offboarded
from midflight_api.context import CanAdminister, CanRead, IfMatch, Paged, v1_router
from midflight_shared.fleet import leaving, teams

router = v1_router("teams")


@router.get("/teams")
async def list_teams(context: CanRead, window: Paged) -> Page[Team]:
    """List the teams by name. A member of one sees only that one."""
    return await context.node.read(lambda tx: teams.list_teams(tx, context.caller, window))


@router.get("/teams/{name}")
async def get_team(name: str, context: CanRead, response: Response) -> Team:
    """Read a team's limits, and what it has spent."""
    team = await context.node.read(lambda tx: teams.get_team(tx, context.caller, name))
    response.headers["ETag"] = team.etag
    return team


@router.put("/teams/{name}")
async def put_team(
    name: Name,
    body: TeamRequest,
    context: CanAdminister,
    response: Response,
    if_match: IfMatch = None,
) -> Team:
    """Create a team, or replace all its limits. The reply comes when live sessions have them."""
    team = await teams.put_team(context.node, context.caller, name, body, if_match)
    response.headers["ETag"] = team.etag
    return team


@router.delete("/teams/{name}", status_code=204)
async def delete_team(name: str, context: CanAdminister, if_match: IfMatch = None) -> None:
    """Delete a team. Its sessions are invalid until one of the same name is created."""
    await teams.delete_team(context.node, context.caller, name, if_match)


@router.post("/people/{name:path}/offboard")
async def offboard(name: Person, context: CanAdminister) -> Offboarded:
    """End a person's access, pause their rollouts, and stop their running and queued turns."""
    return await leaving.offboard(context.node, context.caller, name)
