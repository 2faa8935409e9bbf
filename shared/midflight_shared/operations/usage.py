"""The usage report. Whole days come from their sums, and only the days at its edges from lines."""

import csv
import io
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, Subquery, Table, func, select, union_all

from midflight.types import Page, Usage, UsageRow
from midflight_shared.access.callers import Caller
from midflight_shared.errors import Refusal
from midflight_shared.store.paging import Window
from midflight_shared.store.tables.sessions import LABELS
from midflight_shared.store.tables.usage import AMOUNTS, DAY_SECONDS, USAGE_DAYS, USAGE_LINES
from midflight_shared.store.unit import Tx

_SUMMED_BY_DAY = ("agent", "model", "provider", "created_by", "team", "day")
_FIRST_DAY = date(1970, 1, 1)
# How a filter or a cursor spells the null key. Other keys may be empty, so cursors start with `=`.
_NULL_KEY = "-"
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


@dataclass(frozen=True)
class Question:
    by: str
    since: datetime | None = None
    until: datetime | None = None
    team: str | None = None
    created_by: str | None = None
    model: str | None = None


def usage(tx: Tx, caller: Caller, question: Question, window: Window) -> Page[UsageRow]:
    source = _source(caller, question)
    key = source.c.key
    sums = (func.sum(source.c[name]).label(name) for name in AMOUNTS)
    query = select(key, *sums).group_by(key).order_by(key.nulls_first()).limit(window.limit + 1)
    if window.after:
        query = query.where(_past_cursor(key, question.by, window.after))
    rows = [_row(question.by, **row) for row in tx.connection.execute(query).mappings()]
    if len(rows) <= window.limit:
        return Page(items=rows)
    last = rows[-2].key
    return Page(items=rows[:-1], next=_NULL_KEY if last is None else f"={last}")


def as_csv(rows: list[UsageRow], *, heading: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    if heading:
        writer.writerow(["key", "turns", *Usage.model_fields])
    writer.writerows([_as_text(row.key), row.turns, *dict(row.usage).values()] for row in rows)
    return text.getvalue()


def _as_text(key: str | None) -> str | None:
    """A spreadsheet would run a cell that looks like a formula."""
    return f"'{key}" if key and key.lstrip().startswith(_FORMULA_STARTS) else key


def _source(caller: Caller, question: Question) -> Subquery:
    by = question.by
    since, until = _timestamp(question.since, -math.inf), _timestamp(question.until, math.inf)
    if until < since:
        raise Refusal(400, "invalid_request", "`until` is before `since`.")

    def lines(start: float, end: float) -> Select[Any]:
        return _within(_rows_of(USAGE_LINES, caller, question), USAGE_LINES.c.at, start, end)

    first = math.ceil(since / DAY_SECONDS) if question.since else since
    last = math.floor(until / DAY_SECONDS) if question.until else until
    if by not in _SUMMED_BY_DAY or first >= last:
        return lines(since, until).subquery()
    days = _rows_of(USAGE_DAYS, caller, question).where(USAGE_DAYS.c.lines > 0)
    edges = ((since, first * DAY_SECONDS), (last * DAY_SECONDS, until))
    parts = [lines(start, end) for start, end in edges if start < end]
    return union_all(_within(days, USAGE_DAYS.c.day, first, last), *parts).subquery()


def _within(rows: Select[Any], time: ColumnElement[Any], start: float, end: float) -> Select[Any]:
    rows = rows.where(time >= start) if math.isfinite(start) else rows
    return rows.where(time < end) if math.isfinite(end) else rows


def _rows_of(table: Table, caller: Caller, question: Question) -> Select[Any]:
    source, key = _grouping(table, question.by)
    filters = {"team": question.team, "created_by": question.created_by, "model": question.model}
    wanted = (
        table.c[name] == ("" if value == _NULL_KEY else value)
        for name, value in filters.items()
        if value
    )
    visible = caller.visible(
        own=table.c.created_by == caller.name, team=_null_if_empty(table.c.team)
    )
    return select(key.label("key"), *table.c[AMOUNTS]).select_from(source).where(visible, *wanted)


def _grouping(table: Table, by: str) -> tuple[FromClause, ColumnElement[Any]]:
    if by == "session":
        return table, table.c.session_id
    if by in _SUMMED_BY_DAY:
        return table, table.c.day if by == "day" else _null_if_empty(table.c[by])
    kind, _, label = by.partition(":")
    if kind != "label" or not label:
        detail = f"`by` must be session, {', '.join(_SUMMED_BY_DAY)} or label:KEY."
        raise Refusal(400, "invalid_request", detail)
    labelled = (LABELS.c.session_id == table.c.session_id) & (LABELS.c.key == label)
    return table.outerjoin(LABELS, labelled), LABELS.c.value


def _null_if_empty(column: ColumnElement[str]) -> ColumnElement[str]:
    return func.nullif(column, "")


def _row(by: str, key: Any, turns: int, **amounts: Any) -> UsageRow:
    if by == "day":
        key = (_FIRST_DAY + timedelta(days=key)).isoformat()
    return UsageRow(key=key, turns=turns, usage=Usage(**amounts))


def _past_cursor(key: ColumnElement[Any], by: str, cursor: str) -> ColumnElement[bool]:
    if cursor == _NULL_KEY:
        return key.is_not(None)
    invalid = Refusal(400, "invalid_request", "`after` is not a cursor of this list.")
    if not cursor.startswith("="):
        raise invalid
    try:
        return key > (
            (date.fromisoformat(cursor[1:]) - _FIRST_DAY).days if by == "day" else cursor[1:]
        )
    except ValueError:
        raise invalid from None


def _timestamp(moment: datetime | None, default: float) -> float:
    """A time without a zone is UTC, so that every node reads it alike."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else default
