"""Accepting, reading, steering, cancelling and interrupting turns."""

from typing import Any

from sqlalchemy import bindparam, select

from midflight.types import Interrupted, Page, Turn, TurnQueued, Usage
from midflight.types.turns import Steer
from midflight_shared import tracing
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, find_session, require_open
from midflight_shared.access.idempotency import IdempotencyConflict
from midflight_shared.bus import messages
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.rules.outputs import value_in
from midflight_shared.rules.prompts import Prompt, check_prompt
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.clients import admit
from midflight_shared.sessions.conversations import live_provider
from midflight_shared.sessions.derivation import refresh
from midflight_shared.sessions.gates import require_provider
from midflight_shared.sessions.holds import require_budget
from midflight_shared.sessions.output_checks import require_usable
from midflight_shared.sessions.placement import place
from midflight_shared.sessions.replies import reply_fields
from midflight_shared.sessions.steers import add_steer
from midflight_shared.sessions.transitions import TURN, TURN_STATE, Ending, end_turn, next_turn
from midflight_shared.store.paging import PAGE_BYTES, Window, read_page
from midflight_shared.store.rows import columns_of, row_from
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import TURNS, TurnRow
from midflight_shared.store.titles import title_of
from midflight_shared.store.unit import Tx

_ID_BY_KEY = select(TURNS.c.id).where(
    TURNS.c.session_id == bindparam("session_id"), TURNS.c.idempotency_key == bindparam("key")
)
_UNSET: dict[str, Any] = dict.fromkeys(TURNS.c.keys())


def turn_view(tx: Tx, turn: TurnRow) -> Turn:
    reply = reply_fields(tx, turn)
    # With a schema, only a turn whose last message passed the check is completed.
    checked = turn.output_schema is not None and turn.status == TurnStatus.COMPLETED
    return Turn.model_validate(
        {
            **columns_of(turn),
            **reply,
            "status": _shown_status(turn),
            "output": value_in(str(reply["final_text"])) if checked else None,
            "usage": Usage.model_validate(columns_of(turn)),
            "after_event_id": turn.position - 1,
        }
    )


def _shown_status(turn: TurnRow) -> str:
    """A turn that falls back waits in the queue for its next process."""
    continuing = turn.status == TurnStatus.QUEUED and turn.started_at
    return TurnStatus.RUNNING if continuing else turn.status


async def submit_once(
    node: Node,
    caller: Caller,
    session_id: str,
    prompt: Prompt,
    key: str | None,
    client_id: str | None,
    output_schema: dict[str, Any] | None = None,
) -> Turn:
    """A prompt's key is kept on its turn: it lasts as long, and a retry sees the turn as it is."""
    if output_schema is not None:
        await require_usable(output_schema)

    def queue_or_find(tx: Tx) -> Turn | str:
        session = admit(tx, caller, session_id, client_id)
        where = {"session_id": session_id, "key": key}
        earlier_id: str | None = tx.connection.scalar(_ID_BY_KEY, where) if key else None
        return earlier_id or _queue_turn(tx, session, prompt, key, output_schema)

    outcome = await node.write(queue_or_find)
    if isinstance(outcome, Turn):
        return outcome
    # Read apart from the write, since its prompt and its reply may be large.
    earlier = await node.read(lambda tx: get_turn(tx, caller, session_id, outcome))
    if earlier.prompt != prompt:
        raise IdempotencyConflict("prompt")
    if earlier.output_schema != output_schema:
        raise IdempotencyConflict("output_schema")
    return earlier


def submit_turn(tx: Tx, caller: Caller, session_id: str, prompt: Prompt) -> Turn:
    return _queue_turn(tx, find_session(tx, caller, session_id), prompt, None, None)


def _queue_turn(
    tx: Tx,
    session: SessionRow,
    prompt: Prompt,
    idempotency_key: str | None,
    output_schema: dict[str, Any] | None,
) -> Turn:
    _check_admission(tx, session, prompt)

    turn_id = new_id("turn")
    tx.emit(session, TurnQueued(prompt=prompt), turn_id)
    columns = {
        **_UNSET,
        "id": turn_id,
        "session_id": session.id,
        "position": session.last_event_id,
        "status": TurnStatus.QUEUED.value,
        "idempotency_key": idempotency_key or None,
        "prompt": prompt,
        "output_schema": output_schema,
        "created_at": tx.now,
        "trace": tracing.current(),
    }
    tx.insert(TURNS, columns)
    if session.title is None:
        session.set_title(title_of(prompt))
    session.queued_turns += 1
    if not session.worker_id:
        place(tx, session)
    tx.wake(session, messages.TURN, turn_id)
    tx.outbox.report_job("sent", turn_id, None, messages.TURN, session.id)
    return turn_view(tx, row_from(TurnRow, columns))


def _check_admission(tx: Tx, session: SessionRow, prompt: Prompt) -> None:
    require_open(session)
    require_provider(tx, session.provider)
    check_prompt(prompt, tx.settings.traits[session.provider].prompt_blocks)
    refresh(tx, session)
    if session.invalid_reason:
        detail = f"The session's config needs repair ({session.invalid_reason})."
        raise Refusal(409, "session_invalid", detail)
    require_budget(tx, session)
    limit = tx.settings.max_queued_turns
    if session.queued_turns >= limit:
        detail = f"{limit} turns are already waiting, the limit of MIDFLIGHT_MAX_QUEUED_TURNS."
        pending = session.queued_turns + bool(session.running_turn)
        raise Refusal(429, "queue_full", detail, limit=limit, pending=pending)


def _find_turn(tx: Tx, session: SessionRow, turn_id: str) -> TurnRow:
    """A write gets it without its prompt and text, which are too large to load under a lock."""
    turn = tx.first(TurnRow, TURN_STATE if tx.writing else TURN, id=turn_id)
    if turn is None or turn.session_id != session.id:
        raise NotFound("turn", turn_id)
    return turn


def get_turn(tx: Tx, caller: Caller, session_id: str, turn_id: str) -> Turn:
    return turn_view(tx, _find_turn(tx, find_session(tx, caller, session_id), turn_id))


def list_turns(
    tx: Tx, caller: Caller, session_id: str, status: str | None, window: Window
) -> Page[Turn]:
    query = select(TURNS).where(TURNS.c.session_id == find_session(tx, caller, session_id).id)
    if status:
        query = query.where(TURNS.c.status == status)
    rows, cursor = read_page(tx, TurnRow, query, TURNS.c.position, window)
    # The text of a running or lost turn comes from its events, so its row's size leaves it out.
    turns: list[Turn] = []
    text_bytes = 0
    for row in rows:
        turns.append(turn := turn_view(tx, row))
        text_bytes += len(turn.text.encode())
        if text_bytes >= PAGE_BYTES and row is not rows[-1]:
            return Page(items=turns, next=str(row.position))
    return Page(items=turns, next=cursor)


def steer_turn(
    tx: Tx, caller: Caller, session_id: str, turn_id: str, prompt: Prompt, client_id: str | None
) -> Steer:
    session = admit(tx, caller, session_id, client_id)
    status = _shown_status(_find_turn(tx, session, turn_id))
    provider = live_provider(session)
    require_provider(tx, provider)
    traits = tx.settings.traits[provider]
    if not traits.steerable:
        detail = f"The provider {provider} cannot steer a turn. Queue a prompt, or interrupt."
        raise Refusal(400, "unsupported_steer", detail)
    check_prompt(prompt, traits.prompt_blocks)
    if status != TurnStatus.RUNNING:
        detail = f"The turn is {status}; only a running one can be steered."
        raise Refusal(409, "turn_not_running", detail)
    limit = tx.settings.max_queued_turns
    if session.open_steers >= limit:
        detail = f"{limit} steers are already waiting, the limit of MIDFLIGHT_MAX_QUEUED_TURNS."
        raise Refusal(429, "queue_full", detail, limit=limit, pending=session.open_steers)
    return Steer(
        id=add_steer(tx, session, turn_id, prompt),
        session_id=session.id,
        turn_id=turn_id,
        after_event_id=session.last_event_id,
    )


def cancel_turn(
    tx: Tx, caller: Caller, session_id: str, turn_id: str, client_id: str | None
) -> None:
    session = admit(tx, caller, session_id, client_id)
    turn = _find_turn(tx, session, turn_id)
    status = _shown_status(turn)
    if status == TurnStatus.QUEUED:
        end_turn(tx, session, turn, Ending(TurnStatus.CANCELLED, "cancelled"))
        audit(tx, caller.name, "turn.cancel", session_id, after={"turn_id": turn_id})
        tx.wake(session)
    elif status != TurnStatus.CANCELLED:
        detail = f"The turn is {status}; only a queued one can be cancelled."
        raise Refusal(409, "turn_not_queued", detail)


def interrupt_session(
    tx: Tx, caller: Caller, session_id: str, client_id: str | None, turn_id: str | None = None
) -> Interrupted:
    session = admit(tx, caller, session_id, client_id)
    require_open(session)
    stopped = _interrupt_turn(tx, session, turn_id) if turn_id else interrupt(tx, session)
    audit(tx, caller.name, "session.interrupt", session_id, after=stopped.model_dump())
    return stopped


def _interrupt_turn(tx: Tx, session: SessionRow, turn_id: str) -> Interrupted:
    turn = _find_turn(tx, session, turn_id)
    if turn.status == TurnStatus.RUNNING:
        return interrupt(tx, session)
    if turn.status != TurnStatus.QUEUED:
        return Interrupted(turn_id=None)
    end_turn(tx, session, turn, Ending(TurnStatus.CANCELLED, "interrupted"))
    tx.wake(session)
    return Interrupted(turn_id=turn_id)


def interrupt(tx: Tx, session: SessionRow) -> Interrupted:
    """Stop the current turn, or else background work.

    A turn that is not dispatched yet ends here, under the lock that dispatch takes, so its prompt
    cannot reach a process that is still starting.
    """
    turn_id = session.running_turn
    if not turn_id and (waiting := next_turn(tx, session)):
        turn_id = waiting.id
        session.interrupt_requested |= session.waits_for_background()
        end_turn(tx, session, waiting, Ending(TurnStatus.CANCELLED, "interrupted"))
    elif session.worker_id:
        session.interrupt_requested = True
    tx.wake(session)
    return Interrupted(turn_id=turn_id)
