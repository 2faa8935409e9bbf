"""A steer's way from its acceptance to the model. It is sent at most once, and never as a turn."""

from sqlalchemy import delete, select

from midflight.types.events import SteerUndelivered, TurnSteered
from midflight_shared.rules.prompts import Prompt
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import STEERS, SteerRow
from midflight_shared.store.unit import Tx

_NEVER_SENT = "The turn ended or fell back before the program was given it."
_IN_DOUBT = "The turn ended or fell back before the program confirmed that the model got it."


def add_steer(tx: Tx, session: SessionRow, turn_id: str, prompt: Prompt) -> str:
    steer = SteerRow(id=tx.new_id("steer"), session_id=session.id, turn_id=turn_id, prompt=prompt)
    tx.insert(STEERS, steer)
    session.open_steers += 1
    tx.wake(session)
    return steer.id


def claim_steers(tx: Tx, session: SessionRow, turn_id: str) -> list[SteerRow]:
    """Those of a turn that are not sent yet, oldest first. They now count as sent."""
    query = select(STEERS).where(STEERS.c.turn_id == turn_id, ~STEERS.c.sent).order_by(STEERS.c.id)
    steers = tx.all(SteerRow, query.where(STEERS.c.session_id == session.id))
    for steer in steers:
        tx.save(steer, sent=True)
    return [copy_of(steer) for steer in steers]


def announce_steer(tx: Tx, session: SessionRow, steer: SteerRow) -> None:
    if tx.connection.scalar(select(STEERS.c.id).where(STEERS.c.id == steer.id)):
        tx.emit(session, TurnSteered(id=steer.id, prompt=steer.prompt), steer.turn_id)


def close_steer(tx: Tx, session: SessionRow, steer: SteerRow, failure: str | None) -> None:
    """`failure` says why it was not delivered. Only the first word on a steer counts."""
    if tx.connection.execute(delete(STEERS).where(STEERS.c.id == steer.id)).rowcount:
        session.open_steers -= 1
        if failure:
            undelivered = SteerUndelivered(id=steer.id, prompt=steer.prompt, detail=failure)
            tx.emit(session, undelivered, steer.turn_id)


def drop_steers(tx: Tx, session: SessionRow, turn_id: str) -> None:
    """Report those that a turn leaves open at its end."""
    if session.open_steers:
        query = select(STEERS).where(STEERS.c.session_id == session.id, STEERS.c.turn_id == turn_id)
        for steer in tx.all(SteerRow, query.order_by(STEERS.c.id)):
            close_steer(tx, session, steer, _IN_DOUBT if steer.sent else _NEVER_SENT)
