"""Sessions, their config and their clients."""

from typing import Annotated, Literal

from fastapi import Body, Query, Response

from midflight.types import (
    Attachment,
    Config,
    CreatedSession,
    Heartbeat,
    Page,
    Reconfigured,
    Session,
    SessionRequest,
    When,
)
from midflight.types.forks import ForkedSession, ForkRequest
from midflight.types.sessions import SessionPatch
from midflight_api.context import (
    CanRead,
    CanWork,
    ClientId,
    Idempotent,
    IfMatch,
    Paged,
    v1_router,
)
from midflight_shared.errors import Refusal
from midflight_shared.sessions import clients, lifecycle, naming
from midflight_shared.sessions.edits import reconfigure
from midflight_shared.sessions.forks import create as forks
from midflight_shared.sessions.purge import purge_session

router = v1_router("sessions")


@router.post("/sessions", status_code=201)
async def create_session(
    body: SessionRequest, context: CanWork, idempotency: Idempotent, response: Response
) -> CreatedSession:
    """Create a session. Its process starts with the first prompt."""
    session = await lifecycle.create_session(context.node, context.caller, body, idempotency)
    response.headers.update({"ETag": session.etag, "Location": f"/v1/sessions/{session.id}"})
    return session


@router.post("/sessions/{session_id}/fork", status_code=201)
async def fork_session(
    session_id: str,
    context: CanWork,
    idempotency: Idempotent,
    response: Response,
    body: ForkRequest | None = None,
) -> ForkedSession:
    """Create a session with the conversation and the files that this one had at a turn's end."""
    request = body or ForkRequest()
    fork = await forks.fork_session(context.node, context.caller, session_id, request, idempotency)
    response.headers.update({"ETag": fork.etag, "Location": f"/v1/sessions/{fork.id}"})
    return fork


@router.get("/sessions")
async def list_sessions(
    context: CanRead,
    window: Paged,
    status: str | None = None,
    provider: str | None = None,
    agent: str | None = None,
    model: str | None = None,
    worker: str | None = None,
    label: Annotated[list[str] | None, Query(description="`KEY=VALUE`", max_length=64)] = None,
    drift: bool | None = None,
    live: bool | None = None,
    on_fallback: bool | None = None,
    created_by: str | None = None,
    team: str | None = None,
    q: Annotated[
        str | None, Query(description="The start of an id, or a part of a title.", max_length=200)
    ] = None,
    id_prefix: Annotated[str | None, Query(max_length=100)] = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Page[Session]:
    """List the sessions that match every filter."""
    if not all("=" in pair for pair in label or ()):
        raise Refusal(400, "invalid_request", "label: write it as KEY=VALUE")
    labels = dict(pair.split("=", 1) for pair in label or ())
    wanted = lifecycle.SessionFilter(
        status=status,
        provider=provider,
        agent=agent,
        model=model,
        worker=worker,
        labels=labels,
        drift=drift,
        live=live,
        on_fallback=on_fallback,
        created_by=created_by,
        team=team,
        id_prefix=id_prefix,
        search=q,
    )
    return await lifecycle.list_sessions(
        context.node, context.caller, wanted, window, newest_first=order == "newest"
    )


@router.get("/sessions/{session_id}")
async def get_session(session_id: str, context: CanRead, response: Response) -> Session:
    """Read a session: its desired config, beside what its process holds."""
    session = await lifecycle.get_session(context.node, context.caller, session_id)
    response.headers["ETag"] = session.etag
    return session


@router.patch("/sessions/{session_id}")
async def update_session(
    session_id: str,
    patch: SessionPatch,
    context: CanWork,
    response: Response,
    if_match: IfMatch = None,
    client_id: ClientId = None,
) -> Session:
    """Set a session's title or labels, also after it has closed."""
    session = await context.node.write(
        lambda tx: naming.update_session(tx, context.caller, session_id, patch, if_match, client_id)
    )
    response.headers["ETag"] = session.etag
    return session


@router.delete("/sessions/{session_id}", status_code=204)
async def close_session(
    session_id: str, context: CanWork, purge: bool = False, client_id: ClientId = None
) -> None:
    """Close a session, ending its turns and its process. Unless `purge`, the transcript stays."""
    end = purge_session if purge else lifecycle.close_session
    await end(context.node, context.caller, session_id, client_id)


@router.patch("/sessions/{session_id}/config")
async def configure_session(
    session_id: str,
    patch: Annotated[Config, Body()],
    context: CanWork,
    response: Response,
    when: When = "auto",
    if_match: IfMatch = None,
    client_id: ClientId = None,
) -> Reconfigured:
    """Change a session's config. Each key's value is replaced whole; null removes it."""
    reply = await reconfigure(
        context.node,
        context.caller,
        session_id,
        patch,
        when=when,
        if_match=if_match,
        client_id=client_id,
    )
    response.headers["ETag"] = reply.session.etag
    return reply


@router.post("/sessions/{session_id}/resume")
async def resume(session_id: str, context: CanWork, client_id: ClientId = None) -> Attachment:
    """Get a valid client id: the one sent, if it still is, or else a new one."""
    return await context.node.write(
        lambda tx: clients.resume(tx, context.caller, session_id, client_id)
    )


@router.post("/sessions/{session_id}/heartbeat")
async def heartbeat(session_id: str, context: CanWork, client_id: ClientId = None) -> Heartbeat:
    """Keep a client id from expiring."""
    return await context.node.write(
        lambda tx: clients.heartbeat(tx, context.caller, session_id, client_id)
    )


@router.post("/sessions/{session_id}/detach", status_code=204)
async def detach(session_id: str, context: CanWork, client_id: ClientId = None) -> None:
    """Give up a client id. The session goes on."""
    await context.node.write(lambda tx: clients.detach(tx, context.caller, session_id, client_id))
