"""Git repositories, and the work that a session has done in one."""

from fastapi import Response

from midflight.types import Name, Page
from midflight.types.repositories import (
    Diff,
    Published,
    PublishRequest,
    Repository,
    RepositoryRequest,
)
from midflight_api.context import CanAdminister, CanRead, CanWork, IfMatch, Paged, v1_router
from midflight_shared.fleet import repositories
from midflight_shared.sessions import changes

router = v1_router("repositories")


@router.get("/repositories")
async def list_repositories(context: CanRead, window: Paged) -> Page[Repository]:
    """List the repositories."""
    return await context.node.read(
        lambda tx: repositories.list_repositories(tx, context.caller, window)
    )


@router.put("/repositories/{name}")
async def put_repository(
    name: Name,
    body: RepositoryRequest,
    context: CanAdminister,
    response: Response,
    if_match: IfMatch = None,
) -> Repository:
    """Register a repository, or replace it. Its server is first asked when a session needs it."""
    stored = await context.node.write(
        lambda tx: repositories.put_repository(tx, context.caller, name, body, if_match)
    )
    response.headers["ETag"] = stored.etag
    return stored


@router.get("/repositories/{name}")
async def get_repository(name: Name, context: CanRead, response: Response) -> Repository:
    """Read a repository."""
    found = await context.node.read(
        lambda tx: repositories.get_repository(tx, context.caller, name)
    )
    response.headers["ETag"] = found.etag
    return found


@router.delete("/repositories/{name}", status_code=204)
async def delete_repository(name: Name, context: CanAdminister, if_match: IfMatch = None) -> None:
    """Forget a repository that no open session uses. Nothing changes on its server."""
    await context.node.write(
        lambda tx: repositories.delete_repository(tx, context.caller, name, if_match)
    )


@router.get("/sessions/{session_id}/diff")
async def get_diff(session_id: str, context: CanRead, turn_id: str | None = None) -> Diff:
    """Read what a session has changed since its base, or in one turn."""
    if turn_id:
        return await changes.turn_diff(context.node, context.caller, session_id, turn_id)
    return await changes.whole_diff(context.node, context.caller, session_id)


@router.post("/sessions/{session_id}/publish")
async def publish(session_id: str, body: PublishRequest, context: CanWork) -> Published:
    """Commit what is uncommitted, and push it without force. It is safe to send again."""
    return await changes.publish(context.node, context.caller, session_id, body)
