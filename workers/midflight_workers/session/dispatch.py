"""Giving a turn to a process, and taking it back for a fallback. Under the session's lock."""

from dataclasses import dataclass, replace

from midflight.types import Config, TurnStarted
from midflight_shared.bus import messages
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions import fallback
from midflight_shared.sessions.conversations import note_turn, provider_in
from midflight_shared.sessions.derivation import derivable, refresh
from midflight_shared.sessions.steers import drop_steers
from midflight_shared.sessions.transitions import (
    TURN,
    Ending,
    end_turn,
    move_turn,
    next_turn,
    withdraw_approvals,
)
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.sessions import Observation, SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx


@dataclass(frozen=True)
class Offer:
    """An idle process, ready for a turn if this is still what the session should have."""

    config: Config
    secret_versions: dict[str, int]
    observed: Observation
    queued_by: int | None  # only a turn queued by this event id, if checks predate the read


@dataclass(frozen=True)
class Claim:
    turn: TurnRow
    begun: TurnRow | None  # as its last process left it, if it has fallen back


@dataclass(frozen=True)
class Outage:
    config: Config  # of the process whose model has failed
    reason: str


def claim(tx: Tx, session: SessionRow, offer: Offer) -> Claim | None:
    if (offer.config, offer.secret_versions) != (session.config, session.secret_versions):
        return None
    turn = None if session.running_turn else next_turn(tx, session, with_prompt=True)
    if turn is None or (offer.queued_by is not None and turn.position > offer.queued_by):
        return None
    begun = tx.first(TurnRow, TURN, id=turn.id) if turn.started_at else None
    # With no text in its row, a turn's reply is read from what its process saves.
    start: dict[str, object] = {"text": None} if begun else _start(tx, session, turn)
    ran_with = {name: getattr(session, name) for name in ("provider", "model", "config")}
    turn = move_turn(
        tx, turn, TurnStatus.RUNNING, generation=session.generation, **ran_with, **start
    )
    note_turn(session, turn.position)
    session.queued_turns -= 1
    session.running_turn = turn.id
    session.observed = {**offer.observed, "generation": session.generation}
    return Claim(turn, begun and copy_of(begun))


def _start(tx: Tx, session: SessionRow, turn: TurnRow) -> dict[str, object]:
    tx.emit(session, TurnStarted(config=session.config, generation=session.generation), turn.id)
    start: dict[str, object] = {"started_at": tx.now, "started_event_id": session.last_event_id}
    if standing := session.on_fallback:
        fallback.announce(tx, session, turn.id, standing["first_choice"], standing["reason"])
    tx.outbox.report_job("started", turn.id, session.worker_name, messages.TURN, session.id)
    tx.outbox.measure("queue_seconds", tx.now - turn.created_at, provider=session.provider)
    return start


def report_outage(tx: Tx, session: SessionRow, outage: Outage) -> fallback.Standing | None:
    """Let the model cool down. Returns what the running turn could go on with."""
    if not derivable(tx, session):
        return None
    refresh(tx, session)
    fallback.cool_down(tx, session, outage.config, outage.reason)
    return fallback.next_after(tx, session, outage.config, outage.reason)


def fall_back(tx: Tx, session: SessionRow, turn: TurnRow, ending: Ending, outage: Outage) -> bool:
    """Put the turn back at the head of the queue, or else end it.

    From there it is started, placed, stopped and recovered like any turn that waits.
    """
    standing = report_outage(tx, session, outage)
    if session.interrupt_requested or session.closed_at:
        reason = "session_closed" if session.closed_at else "interrupted"
        ending = replace(ending, status=TurnStatus.INTERRUPTED, reason=reason, detail=None)
    if not standing or ending.status is TurnStatus.INTERRUPTED:
        end_turn(tx, session, turn, ending)
        return False
    said = ending.reply.columns() if ending.reply else {}
    move_turn(tx, turn, TurnStatus.QUEUED, **said, models=ending.models)
    withdraw_approvals(tx, session, turn.id)
    drop_steers(tx, session, turn.id)
    session.running_turn, session.queued_turns = None, session.queued_turns + 1
    _move_on(tx, session, turn, outage.config, standing)
    return True


def pass_over_entry(tx: Tx, session: SessionRow, turn: TurnRow, why: str) -> bool:
    """An entry whose program cannot start gives way to the next one, if there is any."""
    standing = session.on_fallback and fallback.next_after(tx, session, session.config, why)
    if standing:
        _move_on(tx, session, turn, session.config, standing)
    return bool(standing)


def _move_on(
    tx: Tx, session: SessionRow, turn: TurnRow, failed: Config, standing: fallback.Standing
) -> None:
    left = {"provider": provider_in(session, failed), "model": failed.get("model")}
    session.on_fallback = {**standing, "turn_id": turn.id}
    refresh(tx, session, "fallback")
    if turn.started_at:  # any other says so as it starts
        fallback.announce(tx, session, turn.id, left, standing["reason"])
