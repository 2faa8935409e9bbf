"""Moving turns and approvals from state to state. Each ends exactly once, with its event."""

from dataclasses import dataclass, field, replace

from sqlalchemy import bindparam, select, text, update

from midflight.types import ApprovalResolved, TurnEnded, Usage
from midflight_shared.rules.states import TurnStatus, check_move
from midflight_shared.sessions.holds import COST_UNKNOWN, after_turn, why_uncounted
from midflight_shared.sessions.ledger import close_lines
from midflight_shared.sessions.replies import Reply
from midflight_shared.sessions.spans import trace_turn
from midflight_shared.sessions.steers import drop_steers
from midflight_shared.store.prepared import prepared, run
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import APPROVALS, TURNS, ApprovalRow, TurnRow
from midflight_shared.store.unit import Tx

TURN = select(TURNS).where(TURNS.c.id == bindparam("id"))
# Enough to move a turn. Its prompt and text can be megabytes, too much to load under a lock.
_STATE = TURNS.c[
    *("id", "session_id", "position", "status", "provider", "model"),
    *("created_at", "started_at", "trace"),
]
TURN_STATE = select(*_STATE).where(TURNS.c.id == bindparam("id"))
# The status is written out so that the partial index applies.
_QUEUED_TURNS = (
    select(*_STATE)
    .where(TURNS.c.session_id == bindparam("session_id"), text("status = 'queued'"))
    .order_by(TURNS.c.position)
)
_NEXT_TURN = prepared(_QUEUED_TURNS.limit(1))
_NEXT_TURN_WITH_PROMPT = prepared(_NEXT_TURN.add_columns(TURNS.c.output_schema, TURNS.c.prompt))
MOVE_TURN = prepared(
    update(TURNS).where(TURNS.c.id == bindparam("_id"), TURNS.c.status == bindparam("_was"))
)
_PENDING = select(APPROVALS).where(
    APPROVALS.c.session_id == bindparam("session_id"), APPROVALS.c.decision.is_(None)
)

_JOB_STATES = {TurnStatus.COMPLETED: "succeeded", TurnStatus.CANCELLED: "revoked"}


@dataclass(frozen=True)
class Ending:
    status: TurnStatus
    reason: str | None = None
    detail: str | None = None
    stop_reason: str | None = None
    reply: Reply | None = field(default_factory=Reply)  # None: its worker is gone
    models: list[str] | None = None


def next_turn(tx: Tx, session: SessionRow, *, with_prompt: bool = False) -> TurnRow | None:
    """Only its state is loaded, as by `TURN_STATE`."""
    query = _NEXT_TURN_WITH_PROMPT if with_prompt else _NEXT_TURN
    return tx.first(TurnRow, query, session_id=session.id) if session.queued_turns else None


def move_turn(tx: Tx, turn: TurnRow, status: TurnStatus, **columns: object) -> TurnRow:
    """Returns the moved turn. `turn` stays as it was, for a transaction that is tried again."""
    check_move(turn.status, status)
    values = {"_id": turn.id, "_was": turn.status, "status": status.value, **columns}
    if run(tx.connection, MOVE_TURN, values).changed != 1:
        raise LookupError(f"turn {turn.id} is no longer {turn.status}")
    return copy_of(turn, status=status, **columns)


def end_turn(tx: Tx, session: SessionRow, turn: TurnRow, ending: Ending) -> None:
    if turn.started_at and turn.status == TurnStatus.QUEUED:
        # It was waiting to go on with a fallback, so it has run, and its row has its text.
        status = TurnStatus.INTERRUPTED if ending.status is TurnStatus.CANCELLED else ending.status
        ending = replace(ending, status=status, reply=None)
    now = tx.now
    ran = bool(turn.started_at)
    provider = turn.provider or session.provider
    usage = close_lines(tx, session, turn.id, provider, turn.model) if ran else Usage()
    if ending.status is TurnStatus.COMPLETED and (why := why_uncounted(tx, session, usage)):
        ending = replace(ending, status=TurnStatus.FAILED, reason=COST_UNKNOWN, detail=why)
    outcome = {"reason": ending.reason, "detail": ending.detail, "stop_reason": ending.stop_reason}
    reply = ending.reply.columns() if ending.reply else {}
    # One that waited to go on with a fallback keeps the models that it has called.
    spent = usage.model_dump() | ({} if ending.models is None else {"models": ending.models})
    move_turn(tx, turn, ending.status, **reply, ended_at=now, **outcome, **spent)
    drop_steers(tx, session, turn.id)
    if turn.status == TurnStatus.QUEUED:
        session.queued_turns -= 1
    else:
        withdraw_approvals(tx, session, turn.id)
        session.running_turn = None
        session.interrupt_requested = False
    after_turn(tx, session, ran=ran)
    ended = TurnEnded(status=ending.status, usage=usage, **outcome)
    tx.emit(session, ended, turn.id)
    trace_turn(tx, session, turn, ended)
    tx.outbox.measure("turns", provider=provider, status=ending.status)
    if turn.started_at:
        tx.outbox.measure("turn_seconds", now - turn.started_at, provider=provider)
    state = _JOB_STATES.get(ending.status, "failed")
    said = {"exception" if state == "failed" else "result": ending.reason or ending.status}
    runtime = now - (turn.started_at or now)
    tx.outbox.report(state, turn.id, session.worker_name, runtime=runtime, **said)


def cancel_queued(tx: Tx, session: SessionRow, reason: str, detail: str | None = None) -> int:
    turns = tx.all(TurnRow, _QUEUED_TURNS, session_id=session.id) if session.queued_turns else []
    for turn in turns:
        end_turn(tx, session, turn, Ending(TurnStatus.CANCELLED, reason, detail))
    return len(turns)


def end_abandoned_turn(tx: Tx, session: SessionRow, reason: str, detail: str) -> None:
    """End a running turn whose process is gone. Gathering its text could stall a takeover."""
    if session.running_turn and (turn := tx.first(TurnRow, TURN_STATE, id=session.running_turn)):
        end_turn(tx, session, turn, Ending(TurnStatus.INTERRUPTED, reason, detail, reply=None))


def pending_approvals(tx: Tx, session: SessionRow) -> list[ApprovalRow]:
    return tx.all(ApprovalRow, _PENDING, session_id=session.id) if session.pending_approvals else []


def resolve_approval(
    tx: Tx,
    session: SessionRow,
    approval: ApprovalRow,
    decision: str,
    cause: str,
    by: str | None = None,
) -> None:
    tx.save(approval, decision=decision, cause=cause)
    session.pending_approvals -= 1
    said = approval.answer or {}
    resolved = ApprovalResolved(id=approval.id, decision=decision, cause=cause, by=by, **said)
    tx.emit(session, resolved, approval.turn_id)
    tx.wake(session)


def withdraw_approvals(tx: Tx, session: SessionRow, turn_id: str | None = None) -> None:
    """Deny the pending approvals of one turn, or all of them."""
    for approval in pending_approvals(tx, session):
        if turn_id in (None, approval.turn_id):
            resolve_approval(tx, session, approval, "deny", "withdrawn")
