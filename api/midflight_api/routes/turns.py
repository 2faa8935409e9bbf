"""Turns, interrupts, events and approvals."""

from typing import Annotated

from fastapi import Header, Query, Request, Response

from midflight.types import Approval, ApprovalAnswer, Interrupted, Page, Turn, TurnRequest
from midflight.types.events import TranscriptPage
from midflight.types.turns import InterruptRequest, Steer, SteerRequest
from midflight_api.context import (
    CanRead,
    CanWork,
    ClientId,
    IdempotencyKey,
    Idempotent,
    Paged,
    v1_router,
)
from midflight_api.streams import EventStream, TranscriptDownload, describe_stream
from midflight_api.waiting import wait_for_steer, wait_for_turn
from midflight_shared.access.callers import find_session
from midflight_shared.errors import Refusal
from midflight_shared.sessions import approvals, turns
from midflight_shared.sessions.transcript_pages import read_backwards
from midflight_shared.store.unit import Tx

router = v1_router("turns")


@router.post("/sessions/{session_id}/turns", status_code=202)
async def submit_turn(
    session_id: str,
    body: TurnRequest,
    context: CanWork,
    key: IdempotencyKey = None,
    client_id: ClientId = None,
) -> Turn:
    """Queue a prompt. The same `Idempotency-Key` returns the same turn."""
    return await turns.submit_once(
        context.node, context.caller, session_id, body.prompt, key, client_id, body.output_schema
    )


@router.get("/sessions/{session_id}/turns")
async def list_turns(
    session_id: str, context: CanRead, window: Paged, status: str | None = None
) -> Page[Turn]:
    """List a session's turns, oldest first."""
    return await context.node.read(
        lambda tx: turns.list_turns(tx, context.caller, session_id, status, window)
    )


@router.get("/sessions/{session_id}/turns/{turn_id}")
async def get_turn(
    session_id: str,
    turn_id: str,
    context: CanRead,
    request: Request,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for its end.")] = 0,
) -> Turn:
    """Read a turn, with the config that it ran under."""
    return await wait_for_turn(context, request, session_id, turn_id, wait)


@router.delete("/sessions/{session_id}/turns/{turn_id}", status_code=204)
async def cancel_turn(
    session_id: str, turn_id: str, context: CanWork, client_id: ClientId = None
) -> None:
    """Cancel a queued turn."""
    await context.node.write(
        lambda tx: turns.cancel_turn(tx, context.caller, session_id, turn_id, client_id)
    )


@router.post("/sessions/{session_id}/turns/{turn_id}/steer", status_code=202)
async def steer_turn(
    session_id: str,
    turn_id: str,
    body: SteerRequest,
    context: CanWork,
    idempotency: Idempotent,
    client_id: ClientId = None,
) -> Steer:
    """Tell a running turn more. It reaches the model once, or `steer.undelivered` says so."""

    def store(tx: Tx) -> Steer:
        return turns.steer_turn(tx, context.caller, session_id, turn_id, body.prompt, client_id)

    steer = await context.node.write(idempotency.once(Steer, store))
    await wait_for_steer(context, steer)
    return steer


@router.post("/sessions/{session_id}/interrupt", status_code=202)
async def interrupt(
    session_id: str,
    context: CanWork,
    body: InterruptRequest | None = None,
    client_id: ClientId = None,
) -> Interrupted:
    """Stop the current turn, also one whose process is still starting. Later turns still run."""
    turn_id = body.turn_id if body else None
    return await context.node.write(
        lambda tx: turns.interrupt_session(tx, context.caller, session_id, client_id, turn_id)
    )


@router.get(
    "/sessions/{session_id}/events",
    response_class=Response,
    responses=describe_stream({"$ref": "#/components/schemas/Event"}),
)
async def follow_events(
    session_id: str,
    context: CanRead,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
) -> EventStream:
    """Stream the events after a cursor, then live ones. Each `data:` line is an `Event`."""
    session = await context.node.read(lambda tx: find_session(tx, context.caller, session_id))
    cursor = after if last_event_id is None else last_event_id
    if cursor > session.last_event_id:
        detail = f"The cursor is past the session's last event, {session.last_event_id}."
        raise Refusal(400, "invalid_cursor", detail, last_event_id=session.last_event_id)
    return EventStream(context.streams.follow(session, cursor, context.caller))


@router.get("/sessions/{session_id}/transcript", response_class=TranscriptDownload)
async def export_transcript(
    session_id: str, context: CanRead, after: Annotated[int, Query(ge=0)] = 0
) -> TranscriptDownload:
    """Download the events stored so far, one `Event` a line."""
    session = await context.node.read(lambda tx: find_session(tx, context.caller, session_id))
    return TranscriptDownload(context.streams.export(session, after))


@router.get("/sessions/{session_id}/transcript/tail", response_model=TranscriptPage)
async def read_transcript_tail(
    session_id: str, context: CanRead, before: Annotated[int | None, Query(ge=1)] = None
) -> Response:
    """Read the last events, or the last ones before an id: about half a megabyte of them."""
    page = await context.node.read(
        lambda tx: read_backwards(tx, context.caller, session_id, before)
    )
    return Response(page, media_type="application/json")


@router.get("/approvals")
async def list_approvals(
    context: CanRead, window: Paged, session_id: str | None = None
) -> Page[Approval]:
    """List the pending approvals."""
    return await context.node.read(
        lambda tx: approvals.list_approvals(tx, context.caller, session_id, window)
    )


@router.post("/approvals/{approval_id}")
async def answer_approval(approval_id: str, body: ApprovalAnswer, context: CanWork) -> Approval:
    """Allow or deny a tool call, or answer questions. The first answer wins."""
    return await approvals.answer_approval(context.node, context.caller, approval_id, body)
