"""Accepting, reading, cancelling and interrupting turns."""

from typing import Any

from sqlalchemy import bindparam, select

from midflight.types import Interrupted, Page, Turn, TurnQueued, Usage
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, find_session, require_open
from midflight_shared.bus import messages
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.ids import new_id
from midflight_shared.rules.prompts import Prompt, check_prompt
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.clients import admit
from midflight_shared.sessions.derivation import refresh
from midflight_shared.sessions.gates import require_provider
from midflight_shared.sessions.placement import place
from midflight_shared.sessions.replies import reply_fields
from midflight_shared.sessions.transitions import TURN, Ending, end_turn, next_turn
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of, row_from
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import TURNS, TurnRow
from midflight_shared.store.unit import Tx

_BY_KEY = select(TURNS).where(
    TURNS.c.session_id == bindparam("session_id"), TURNS.c.idempotency_key == bindparam("key")
)
_UNSET: dict[str, Any] = dict.fromkeys(TURNS.c.keys())


def turn_view(tx: Tx, turn: TurnRow) -> Turn:
    return Turn.model_validate(
        {
            **columns_of(turn),
            **reply_fields(tx, turn),
            "usage": Usage.model_validate(columns_of(turn)),
            "after_event_id": turn.position - 1,
        }
    )


def submit_turn(
    tx: Tx,
    caller: Caller,
    session_id: str,
    prompt: Prompt,
    *,
    idempotency_key: str | None = None,
    client_id: str | None = None,
) -> Turn:
    session = admit(tx, caller, session_id, client_id)
    if idempotency_key and (
        earlier := tx.first(TurnRow, _BY_KEY, session_id=session_id, key=idempotency_key)
    ):
        if earlier.prompt != prompt:
            detail = "This Idempotency-Key was used with another prompt."
            raise Refusal(409, "idempotency_conflict", detail)
        return turn_view(tx, earlier)
    _check_admission(tx, session, prompt)

    turn_id = new_id("turn")
    tx.emit(session, TurnQueued(prompt=prompt), turn_id)
    columns = {
        **_UNSET,
        "id": turn_id,
        "session_id": session_id,
        "position": session.last_event_id,
        "status": TurnStatus.QUEUED.value,
        "idempotency_key": idempotency_key or None,
        "prompt": prompt,
        "created_at": tx.now,
    }
    tx.insert(TURNS, columns)
    session.queued_turns += 1
    if not session.worker_id:
        place(tx, session)
    tx.wake(session, messages.TURN, turn_id)
    tx.outbox.report_job("sent", turn_id, None, messages.TURN, session_id)
    return turn_view(tx, row_from(TurnRow, columns))


def _check_admission(tx: Tx, session: SessionRow, prompt: Prompt) -> None:
    require_open(session)
    require_provider(tx, session.provider)
    check_prompt(prompt, tx.settings.traits[session.provider].prompt_blocks)
    refresh(tx, session)
    if session.invalid_reason:
        detail = f"The session's config needs repair ({session.invalid_reason})."
        raise Refusal(409, "session_invalid", detail)
    limit = tx.settings.max_queued_turns
    if session.queued_turns >= limit:
        detail = f"{limit} turns are already waiting, the limit of MIDFLIGHT_MAX_QUEUED_TURNS."
        pending = session.queued_turns + bool(session.running_turn)
        raise Refusal(429, "queue_full", detail, limit=limit, pending=pending)


def _find_turn(tx: Tx, session: SessionRow, turn_id: str) -> TurnRow:
    turn = tx.first(TurnRow, TURN, id=turn_id)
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
    found = read_page(tx, TurnRow, query, TURNS.c.position, window)
    return page_of(found, lambda turn: turn_view(tx, turn))


def cancel_turn(
    tx: Tx, caller: Caller, session_id: str, turn_id: str, client_id: str | None
) -> None:
    session = admit(tx, caller, session_id, client_id)
    turn = _find_turn(tx, session, turn_id)
    if turn.status == TurnStatus.QUEUED:
        end_turn(tx, session, turn, Ending(TurnStatus.CANCELLED, "cancelled"))
        audit(tx, caller.name, "turn.cancel", session_id, after={"turn_id": turn_id})
        tx.wake(session)
    elif turn.status != TurnStatus.CANCELLED:
        detail = f"The turn is {turn.status}; only a queued one can be cancelled."
        raise Refusal(409, "turn_not_queued", detail)


def interrupt_session(
    tx: Tx, caller: Caller, session_id: str, client_id: str | None
) -> Interrupted:
    session = admit(tx, caller, session_id, client_id)
    require_open(session)
    stopped = interrupt(tx, session)
    audit(tx, caller.name, "session.interrupt", session_id, after=stopped.model_dump())
    return stopped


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
