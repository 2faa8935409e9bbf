"""What the tables are made of."""

from typing import Any

import orjson
from sqlalchemy import Dialect, Index, Table, Text, TypeDecorator, text
from sqlmodel import SQLModel

from midflight_shared.encoding import encode

# Key → the `when` and the time of its latest edit.
Timing = dict[str, tuple[str, float]]


class Json(TypeDecorator[Any]):
    """JSON kept as text, which unlike PostgreSQL's `jsonb` and `text` can carry an escaped NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


def table_of(model: type[SQLModel]) -> Table:
    """For building statements, with columns that mypy understands."""
    return SQLModel.metadata.tables[str(model.__tablename__)]
