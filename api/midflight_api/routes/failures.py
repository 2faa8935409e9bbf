"""Failed turns, across sessions."""

from datetime import datetime

from midflight.types import Page
from midflight.types.failures import Failure
from midflight_api.context import CanRead, Paged, v1_router
from midflight_shared.operations import failures
from midflight_shared.sessions.lifecycle import SessionFilter

router = v1_router("operations")


@router.get("/failures")
async def list_failures(
    context: CanRead,
    window: Paged,
    agent: str | None = None,
    created_by: str | None = None,
    team: str | None = None,
    since: datetime | None = None,
) -> Page[Failure]:
    """List the failed turns of every session that the caller sees, newest first."""
    wanted = SessionFilter(agent=agent, created_by=created_by, team=team)
    return await context.node.read(
        lambda tx: failures.list_failures(tx, context.caller, wanted, since, window)
    )
