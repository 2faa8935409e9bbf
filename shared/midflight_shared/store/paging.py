"""Keyset paging, which costs the same on every page. A page is bounded in items and in bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Column, ColumnElement, Integer, LargeBinary, Select, cast, func, literal

from midflight.types import Page
from midflight_shared.errors import Refusal
from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.rows import Model
from midflight_shared.store.tables.columns import Json
from midflight_shared.store.unit import Tx

View = TypeVar("View")

# A page ends with the item that reaches this size.
PAGE_BYTES = 4 * 1024 * 1024


@dataclass(frozen=True)
class Window:
    limit: int = 100
    after: str | None = None


def read_page(
    tx: Tx,
    model: type[Model],
    query: Select[*tuple[Any, ...]],
    key: Column[Any],
    window: Window,
    *,
    descending: bool = False,
) -> tuple[list[Model], str | None]:
    """The rows, and the cursor of the next page."""
    if window.after:
        after: str | int = window.after
        if isinstance(key.type, Integer):
            if not (window.after.isdecimal() and len(window.after) <= 9):
                raise _not_a_cursor()
            after = int(window.after)
        query = query.where(key < after if descending else key > after)
    query = query.order_by(key.desc() if descending else key).limit(window.limit + 1)
    if (last := _key_that_fills_page(tx, query, key)) is not None:
        query = query.where(key >= last if descending else key <= last)
    rows = tx.all(model, query)
    if len(rows) > window.limit:
        del rows[window.limit :]
        last = getattr(rows[-1], key.name)
    return rows, None if last is None else str(last)


def _key_that_fills_page(tx: Tx, query: Select[*tuple[Any, ...]], key: Column[Any]) -> Any:
    """None if no row is left out. It asks for sizes alone: what can be large is in JSON columns."""
    sizes = (
        func.coalesce(_bytes_in(tx, column), 0)
        for column in query.selected_columns
        if isinstance(column.type, Json)
    )
    total, previous = 0, None
    with tx.connection.execute(query.with_only_columns(key, sum(sizes, literal(0)))) as rows:
        for row_key, size in rows:
            if total >= PAGE_BYTES:
                return previous
            total, previous = total + size, row_key
    return None


def _bytes_in(tx: Tx, column: ColumnElement[Any]) -> ColumnElement[int]:
    if is_sqlite(tx.connection):
        return func.length(cast(column, LargeBinary), type_=Integer)
    return func.octet_length(column, type_=Integer)


def page_of(found: tuple[list[Model], str | None], view: Callable[[Model], View]) -> Page[View]:
    rows, cursor = found
    return Page(items=[view(row) for row in rows], next=cursor)


def page_in_memory(items: dict[str, View], window: Window) -> Page[View]:
    """For short lists that are not rows; they are ordered by their keys."""
    keys = [key for key in sorted(items) if window.after is None or key > window.after]
    return _first(window.limit, keys, items)


def page_in_order(items: dict[str, View], window: Window) -> Page[View]:
    """For short lists whose own order matters."""
    keys = list(items)
    if window.after and window.after not in items:
        raise _not_a_cursor()
    start = keys.index(window.after) + 1 if window.after else 0
    return _first(window.limit, keys[start:], items)


def _first(limit: int, keys: list[str], items: dict[str, View]) -> Page[View]:
    cursor = keys[limit - 1] if len(keys) > limit else None
    return Page(items=[items[key] for key in keys[:limit]], next=cursor)


def _not_a_cursor() -> Refusal:
    return Refusal(400, "invalid_request", "`after` is not a cursor of this list.")
