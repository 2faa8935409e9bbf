"""Rows as models, and what has changed in one since it was read."""

from abc import ABCMeta
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

import orjson
from sqlalchemy import Row, Table
from sqlmodel import SQLModel

from midflight_shared.encoding import encode
from midflight_shared.store.tables.columns import Json, table_of

Model = TypeVar("Model", bound=SQLModel)


def row_from(model: type[Model], values: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Model:
    """A model from values that we wrote, which need no validation. A column left out is None."""
    plain: Any = _plain(model)
    made: Model = plain.__new__(plain)
    vars(made).update(values)
    return made


@cache
def _plain(model: type[Model]) -> type[Model]:
    """A subclass whose columns are ordinary attributes, since no ORM session ever watches them.

    A row is then made in 3 µs and not 315, and a column set in 0.2 µs and not 3.6 (`python -m
    benchmarks --only shortcuts`). SQLModel's metaclass is passed over, or it would add the hooks.
    """
    if model.__setattr__ is object.__setattr__:
        return model
    body = {**dict.fromkeys(model.model_fields), "__setattr__": object.__setattr__}
    return ABCMeta.__new__(type(model), model.__name__, (model,), body)


def load(model: type[Model], row: Row[Any]) -> Model:
    return row_from(model, zip(row._fields, row, strict=True))


def columns_of(row: SQLModel) -> dict[str, Any]:
    columns = dict(vars(row))
    columns.pop("_sa_instance_state", None)  # only a row from its constructor has one
    return columns


def copy_of(row: Model, **changes: Any) -> Model:
    """No transaction saves what is done to the copy."""
    return row_from(type(row), columns_of(row) | changes)


class Tracked:
    """Finds the columns that were assigned, and the JSON values that were changed in place."""

    def __init__(self, row: SQLModel) -> None:
        self.row = row
        self.table, self._json_columns = _layout(type(row))
        self._values = vars(row)
        self._saved = self._values.copy()
        self._saved_json = self._encode_json()

    def take_changes(self) -> dict[str, Any]:
        values, saved, now_json = self._values, self._saved, self._encode_json()
        changes = {name: value for name, value in values.items() if value != saved[name]}
        if now_json != self._saved_json:
            for name, old in zip(self._json_columns, orjson.loads(self._saved_json), strict=True):
                if encode(values.get(name)) != encode(old):
                    changes[name] = values[name]
        saved.update(changes)
        self._saved_json = now_json
        return changes

    def _encode_json(self) -> bytes:
        return encode(list(map(self._values.get, self._json_columns)))


@cache
def _layout(model: type[SQLModel]) -> tuple[Table, list[str]]:
    table = table_of(model)
    return table, [column.name for column in table.c if isinstance(column.type, Json)]
