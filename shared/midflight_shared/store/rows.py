"""Rows as models, and what has changed in one since it was read."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from sqlalchemy import Row
from sqlalchemy.orm import class_mapper
from sqlmodel import SQLModel

from midflight_shared.encoding import encode

Model = TypeVar("Model", bound=SQLModel)


def row_from(model: type[Model], values: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Model:
    """A model from values that we wrote, made as the ORM makes those that it loads."""
    made: Model = class_mapper(model).class_manager.new_instance()
    vars(made).update(values)
    return made


def load(model: type[Model], row: Row[Any]) -> Model:
    return row_from(model, zip(row._fields, row, strict=True))


def columns_of(row: SQLModel) -> dict[str, Any]:
    columns = dict(vars(row))
    del columns["_sa_instance_state"]
    return columns


def copy_of(row: Model, **changes: Any) -> Model:
    """No transaction saves what is done to the copy."""
    return row_from(type(row), columns_of(row) | changes)


class Tracked:
    """Finds the columns that were assigned, and the JSON values that were changed in place."""

    def __init__(self, row: SQLModel) -> None:
        self.row = row
        self._saved = self._snapshot()

    def take_changes(self) -> dict[str, Any]:
        saved, self._saved = self._saved, self._snapshot()
        values = vars(self.row)
        return {name: values[name] for name, now in self._saved.items() if now != saved.get(name)}

    def _snapshot(self) -> dict[str, Any]:
        return {
            name: encode(value) if type(value) in (dict, list) else value
            for name, value in vars(self.row).items()
        }
