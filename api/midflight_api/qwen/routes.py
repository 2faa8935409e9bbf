"""The routes. Each translates a request for the service that /v1 also uses."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Response

from midflight_api.context import (
    CanRead,
    CanWork,
    Context,
    Idempotent,
)
from midflight_api.qwen import attach, bodies
from midflight_api.qwen.edits import apply_patch, patch_of
from midflight_api.qwen.errors import QwenRoute
from midflight_api.qwen.history import recent_history
from midflight_api.qwen.modes import approval_mode
from midflight_api.qwen.stream import FrameStream
from midflight_api.qwen.votes import cast_vote
from midflight_api.streams import EventStream, describe_stream
from midflight_shared.access.callers import find_session, require_open
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.cluster.lookups import Lookups
from midflight_shared.errors import Refusal
from midflight_shared.sessions import clients, lifecycle, turns
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_FEATURES = [
    "health",
    "capabilities",
    "session_create",
    "session_scope_override",
    "session_load",
    "session_resume",
    "session_prompt",
    "non_blocking_prompt",
    "session_events",
    "session_cancel",
    "session_set_model",
    "session_approval_mode_control",
    "session_permission_vote",
    "permission_vote",
    "client_identity",
    "client_heartbeat",
    "session_close",
]

ClientId = Annotated[str | None, Header(alias="X-Qwen-Client-Id", max_length=200)]

router = APIRouter(
    tags=["qwen"],
    route_class=QwenRoute,
    generate_unique_id_function=lambda route: f"qwen_{route.name}",
    responses={
        "4XX": {"model": bodies.QwenError, "description": "Refused; see `code`"},
        503: {"model": bodies.QwenError, "description": "Try again"},
    },
)


@router.get("/capabilities")
async def capabilities(context: CanRead) -> bodies.QwenCapabilities:
    """Say which part of the protocol is served, and from which folder."""
    settings = context.node.settings
    return bodies.QwenCapabilities(
        v=1,
        mode="http-bridge",
        features=_FEATURES,
        model_services=[],
        workspace_cwd=str(attach.bound_workspace(settings)),
        limits={"maxPendingPromptsPerSession": settings.max_queued_turns},
    )


@router.post("/session")
async def create_session(
    context: CanWork,
    idempotency: Idempotent,
    body: bodies.QwenSessionRequest | None = None,
    client_id: ClientId = None,
) -> bodies.QwenSession:
    """Join the caller's session for a folder, or start one on the default provider."""
    request = body or bodies.QwenSessionRequest()
    config = patch_of(request.approval_mode, request.model_service_id)
    catalogs = Catalogs(context.node)

    def create(tx: Tx) -> bodies.QwenSession:
        return attach.create_or_join(tx, catalogs, context.caller, request, config, client_id)

    session = await catalogs.write(idempotency.once(bodies.QwenSession, create))
    if session.attached and config:
        await apply_patch(context, session.session_id, config)
    return session


async def _restore(
    context: Context, session_id: str, body: bodies.QwenRestoreRequest | None, client_id: str | None
) -> tuple[SessionRow, bodies.QwenResumed]:
    request = body or bodies.QwenRestoreRequest()
    lookups = Lookups(context.node)
    await lookups.read(lambda tx: attach.served_folder(tx.settings, lookups, request.cwd))
    if patch := patch_of(request.approval_mode):
        await apply_patch(context, session_id, patch)

    def register(tx: Tx) -> tuple[SessionRow, str]:
        attachment = clients.resume(tx, context.caller, session_id, client_id)
        return find_session(tx, context.caller, session_id), attachment.client_id

    session, valid_id = await context.node.write(register)
    state: dict[str, Any] = {}
    if session.model:
        state["models"] = {"currentModelId": session.model}
    if mode := session.config.get("permission_mode"):
        state["modes"] = {"currentModeId": approval_mode(mode)}
    joined = dict(attach.describe_session(session, valid_id, attached=True))
    return session, bodies.QwenResumed(**joined, state=state, last_event_id=session.last_event_id)


@router.post("/session/{session_id}/resume")
async def resume(
    session_id: str,
    context: CanWork,
    body: bodies.QwenRestoreRequest | None = None,
    client_id: ClientId = None,
) -> bodies.QwenResumed:
    """Get a valid client id. Earlier ids stay valid."""
    _, resumed = await _restore(context, session_id, body, client_id)
    return resumed


@router.post("/session/{session_id}/load")
async def load(
    session_id: str,
    context: CanWork,
    body: bodies.QwenRestoreRequest | None = None,
    client_id: ClientId = None,
) -> bodies.QwenLoaded:
    """Resume, and get the end of the transcript."""
    session, resumed = await _restore(context, session_id, body, client_id)
    history = await context.node.read(lambda tx: recent_history(tx, session))
    return bodies.QwenLoaded(**dict(resumed), **dict(history))


@router.post("/session/{session_id}/prompt", status_code=202)
async def prompt(
    session_id: str,
    body: bodies.QwenPromptRequest,
    context: CanWork,
    idempotency: Idempotent,
    client_id: ClientId = None,
) -> bodies.QwenAccepted:
    """Queue a prompt. Its outcome is a `turn_complete` or a `turn_error` frame."""

    def submit(tx: Tx) -> bodies.QwenAccepted:
        session = clients.admit(tx, context.caller, session_id, client_id)
        require_open(session)
        # Unlike in /v1, the running prompt counts.
        limit, pending = tx.settings.max_queued_turns, attach.pending_prompts(session)
        if pending >= limit:
            detail = f"{pending} prompts are pending, the limit of MIDFLIGHT_MAX_QUEUED_TURNS."
            raise Refusal(503, "prompt_queue_full", detail, limit=limit, pending_count=pending)
        turn = turns.submit_turn(tx, context.caller, session_id, body.prompt)
        return bodies.QwenAccepted(
            prompt_id=turn.id,
            last_event_id=turn.after_event_id,
            event_epoch=attach.epoch_of(session),
        )

    return await context.node.write(idempotency.once(bodies.QwenAccepted, submit))


@router.get(
    "/session/{session_id}/events",
    response_class=Response,  # or else the errors would be described as streams too
    responses=describe_stream({"type": "object"}),
)
async def follow_events(
    session_id: str,
    context: CanRead,
    cursor: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
    epoch: Annotated[str | None, Header(alias="X-Qwen-Event-Epoch")] = None,
) -> Response:
    """Stream the frames after a cursor, then live ones. With no cursor, only live ones."""
    session = await context.node.read(lambda tx: find_session(tx, context.caller, session_id))
    if cursor is None or cursor >= session.last_event_id:
        require_open(session)  # whoever has frames left to read still learns how its turn ended
    response = EventStream(
        FrameStream(session, cursor, epoch).follow(context.streams, context.caller)
    )
    response.headers["X-Qwen-Event-Epoch"] = attach.epoch_of(session)
    return response


@router.post("/session/{session_id}/cancel", status_code=204)
async def cancel(session_id: str, context: CanWork, client_id: ClientId = None) -> None:
    """Stop the current turn. Queued prompts still run."""
    await context.node.write(
        lambda tx: turns.interrupt_session(tx, context.caller, session_id, client_id)
    )


@router.post("/session/{session_id}/model")
async def set_model(
    session_id: str, body: bodies.QwenModelRequest, context: CanWork, client_id: ClientId = None
) -> bodies.QwenModel:
    """Switch the model. It is in force for any prompt sent after the reply."""
    config = await apply_patch(context, session_id, patch_of(model=body.model_id), client_id)
    return bodies.QwenModel(session_id=session_id, model_id=config.get("model", body.model_id))


@router.post("/session/{session_id}/approval-mode")
async def set_approval_mode(
    session_id: str, body: bodies.QwenModeRequest, context: CanWork, client_id: ClientId = None
) -> bodies.QwenMode:
    """Switch the permission mode. A tighter one also binds the running turn."""
    patch = patch_of(body.mode)
    before = await lifecycle.get_session(context.node, context.caller, session_id)
    after = await apply_patch(context, session_id, patch, client_id)
    return bodies.QwenMode(
        session_id=session_id,
        mode=approval_mode(after.get("permission_mode")),
        previous=approval_mode(before.config.get("permission_mode")),
        persisted=False,
    )


@router.post("/session/{session_id}/permission/{request_id}")
async def vote_in_session(
    session_id: str, request_id: str, body: bodies.QwenVote, context: CanWork
) -> dict[str, Any]:
    """Answer one of a session's permission requests. The first vote wins; later ones get 404."""
    return await cast_vote(context, request_id, body, session_id)


@router.post("/permission/{request_id}")
async def vote(request_id: str, body: bodies.QwenVote, context: CanWork) -> dict[str, Any]:
    """Answer a permission request. The first vote wins; later ones get 404."""
    return await cast_vote(context, request_id, body)


@router.post("/session/{session_id}/heartbeat", response_model_exclude_none=True)
async def heartbeat(
    session_id: str, context: CanWork, client_id: ClientId = None
) -> bodies.QwenHeartbeat:
    """Keep a client id from expiring."""
    beat = await context.node.write(
        lambda tx: clients.heartbeat(tx, context.caller, session_id, client_id)
    )
    seen = int(beat.last_seen_at.timestamp() * 1000)
    return bodies.QwenHeartbeat(session_id=session_id, client_id=client_id, last_seen_at=seen)


@router.post("/session/{session_id}/detach", status_code=204)
async def detach(session_id: str, context: CanWork, client_id: ClientId = None) -> None:
    """Give up a client id. The session goes on."""
    await context.node.write(lambda tx: clients.detach(tx, context.caller, session_id, client_id))


@router.delete("/session/{session_id}", status_code=204)
async def close_session(session_id: str, context: CanWork, client_id: ClientId = None) -> None:
    """Close a session, ending its turns, its process and its streams."""
    await lifecycle.close_session(context.node, context.caller, session_id, client_id)
