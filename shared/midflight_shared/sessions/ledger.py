"""Stores usage as each model call ends, so that it counts whatever becomes of the turn.

A session has one open line for each model that it has called since its last turn ended. The end
of a turn closes them. Every change to a line is also made to the sum of its day.
"""

from functools import reduce
from typing import Any

from sqlalchemy import bindparam, delete, select

from midflight.types import Usage
from midflight_shared.rules.usage import add_usage
from midflight_shared.sessions.budgets import count_against_budgets
from midflight_shared.store.prepared import prepared, run
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.usage import AMOUNTS, DAY_SECONDS, USAGE_DAYS, USAGE_LINES
from midflight_shared.store.unit import Tx

Line = dict[str, Any]

_IS_OPEN = (USAGE_LINES.c.session_id == bindparam("id")) & (USAGE_LINES.c.turn_id == "")
_TAKE_OPEN = prepared(delete(USAGE_LINES).where(_IS_OPEN).returning(USAGE_LINES))
_UNPRICED = select(USAGE_LINES.c.model).where(_IS_OPEN, USAGE_LINES.c.cost_usd.is_(None))
_DAY_KEY = USAGE_DAYS.primary_key.columns.keys()


def charge(tx: Tx, session: SessionRow, provider: str, model: str | None, usage: Usage) -> None:
    lines = _take_open(tx, session)
    line = _line_for(lines, session, provider, model)
    line.update(add_usage(_usage_of(line), usage))
    _store(tx, lines)

    session.usage = add_usage(Usage(**session.usage), usage).model_dump()
    for kind, amount in usage:
        if amount and amount > 0:  # a counter cannot take a correction downwards
            tx.outbox.measure("usage", amount, provider=provider, kind=kind)
    if usage.cost_usd:
        count_against_budgets(tx, session, usage.cost_usd)


def close_lines(
    tx: Tx, session: SessionRow, turn_id: str, provider: str, model: str | None
) -> Usage:
    """Returns the turn's usage. It counts under its own model, or else the one that did most."""
    lines = _take_open(tx, session)
    if model is None and session.observed:
        model = session.observed["defaults"].get("model")
    if not lines:
        _line_for(lines, session, provider, model)
    main = max(lines, key=lambda line: (line["model"] == model, line["output_tokens"] or 0))
    main["turns"] = 1
    _store(tx, [{**line, "turn_id": turn_id} for line in lines])
    return reduce(add_usage, map(_usage_of, lines))


def unpriced_model(tx: Tx, session: SessionRow) -> str | None:
    """One that the running turn has called at an unknown cost."""
    model: str | None = tx.connection.scalar(_UNPRICED, {"id": session.id})
    return model


def _usage_of(line: Line) -> Usage:
    return Usage.model_validate(line)


def _line_for(lines: list[Line], session: SessionRow, provider: str, model: str | None) -> Line:
    """Adds it to `lines` if it is new."""
    wanted = {"provider": provider, "model": model or ""}
    for line in lines:
        if wanted.items() <= line.items():
            return line
    whose = {
        "created_by": session.created_by,
        "team": session.team or "",
        "agent": session.agent or "",
    }
    nothing = {"turns": 0, **Usage().model_dump()}
    lines.append({"session_id": session.id, "turn_id": "", **wanted, **whose, **nothing})
    return lines[-1]


def _take_open(tx: Tx, session: SessionRow) -> list[Line]:
    fields, rows, _ = run(tx.connection, _TAKE_OPEN, {"id": session.id})
    lines = [dict(zip(fields, row, strict=True)) for row in rows]
    for line in lines:
        _add_to_day(tx, line, sign=-1)
    return lines


def _store(tx: Tx, lines: list[Line]) -> None:
    for line in lines:
        line.update(at=tx.now, day=int(tx.now // DAY_SECONDS))
        _add_to_day(tx, line, sign=1)
    tx.insert(USAGE_LINES, *lines)


def _add_to_day(tx: Tx, line: Line, sign: int) -> None:
    amounts = {name: line[name] and sign * line[name] for name in AMOUNTS}
    tx.add_at_commit(USAGE_DAYS, {name: line[name] for name in _DAY_KEY}, lines=sign, **amounts)
