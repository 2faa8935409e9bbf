"""Keyset paging, which costs the same on every page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Column, Integer, Select

from midflight.types import Page
from midflight_shared.errors import Refusal
from midflight_shared.store.rows import Model
from midflight_shared.store.unit import Tx

View = TypeVar("View")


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
    rows = tx.all(model, query.order_by(key.desc() if descending else key).limit(window.limit + 1))
    more = len(rows) > window.limit
    del rows[window.limit :]
    return rows, str(getattr(rows[-1], key.name)) if more else None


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
