"""Rows of running totals, to which many transactions add at once."""

from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Table, func
from sqlalchemy.dialects import postgresql, sqlite

from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.prepared import prepared, run


def add_to_totals(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Each row has a key, and an amount or None for every other column."""
    key = table.primary_key.columns.keys()
    # Always in the same order, so that two transactions cannot deadlock.
    in_order = sorted(rows, key=lambda row: [row[name] for name in key])
    run(connection, _upsert(table, on_sqlite=is_sqlite(connection)), *in_order)


@cache
def _upsert(table: Table, *, on_sqlite: bool) -> Executable:
    insert = sqlite.insert(table) if on_sqlite else postgresql.insert(table)
    added = {column: insert.excluded[column.name] for column in table.c if not column.primary_key}
    sums = {old.name: func.coalesce(old + new, old, new) for old, new in added.items()}
    return prepared(insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums))
