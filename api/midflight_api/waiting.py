"""Waits on the session's event stream, so that a waiter costs SQL nothing."""

import asyncio
from contextlib import aclosing, suppress

from fastapi import Request

from midflight.types import Turn
from midflight.types.turns import Steer
from midflight_api.context import Context
from midflight_shared.access.callers import find_session
from midflight_shared.sessions.turns import get_turn

_TURN_END = b"\nevent: turn.ended\n"
_STEER_SECONDS = 2


async def wait_for_turn(
    context: Context, request: Request, session_id: str, turn_id: str, seconds: float
) -> Turn:
    """The turn as it is at its end, at the deadline, or when this node stops."""
    node, caller = context.node, context.caller

    async def read_turn() -> Turn:
        return await node.read(lambda tx: get_turn(tx, caller, session_id, turn_id))

    if not seconds:
        return await read_turn()
    # The session is read first, so an end that the turn does not show yet lies past the cursor.
    session = await node.read(lambda tx: find_session(tx, caller, session_id))
    turn = await read_turn()
    if turn.ended_at:
        return turn
    stream = context.streams.follow(session, session.last_event_id, caller)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(stream):
            async for frames in stream:
                if _TURN_END in frames and turn_id.encode() in frames:
                    turn = await read_turn()
                if turn.ended_at or await request.is_disconnected():
                    break
            return turn  # nothing newer for a token that was revoked meanwhile
    return await read_turn()


async def wait_for_steer(context: Context, steer: Steer) -> None:
    """Gives the worker a moment, so that what the caller does next comes after the steer."""
    caller = context.caller
    session = await context.node.read(lambda tx: find_session(tx, caller, steer.session_id))
    stream = context.streams.follow(session, steer.after_event_id, caller)
    with suppress(TimeoutError):
        async with asyncio.timeout(_STEER_SECONDS), aclosing(stream):
            async for frames in stream:
                if steer.id.encode() in frames:
                    break
