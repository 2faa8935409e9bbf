"""Runs the statements of every turn straight on the driver, compiled once.

SQLAlchemy's way there and back costs more than most of these statements do: locking a session takes
27 µs so, and 65 through SQLAlchemy (`python -m benchmarks --only shortcuts`).
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import ClauseElement, Connection, Dialect, Executable, exc
from sqlalchemy.sql.compiler import SQLCompiler

from midflight_shared.store.engine import refuse_write_in_read

Statement = TypeVar("Statement", bound=Executable)
Values = Mapping[str, Any]
_Converters = list[tuple[Any, Callable[[Any], Any]]]  # by a value's name or place


class Rows(NamedTuple):
    fields: Sequence[str]
    values: Sequence[Sequence[Any]]
    changed: int  # by a statement that returns nothing


# Statement → its compiled forms, by the database and the names of the values given.
_prepared: dict[Executable, dict[tuple[str, ...], "_Compiled"]] = {}


def prepared(statement: Statement) -> Statement:
    """For a statement that is made once, and whose SQL has no list of values to expand."""
    _prepared.setdefault(statement, {})
    return statement


def run(connection: Connection, statement: Executable, *values: Values) -> Rows:
    """Once, or for each of `values`. It need not be prepared. Errors are SQLAlchemy's."""
    forms = _prepared.get(statement)
    if forms is None:
        result = connection.execute(statement, values)
        if result.returns_rows:
            return Rows(list(result.keys()), result.all(), 0)
        return Rows((), (), result.rowcount)
    values = values or ({},)
    form = (connection.dialect.name, *values[0])
    if form not in forms:
        forms[form] = _Compiled(statement, connection.dialect, list(values[0]))
    return forms[form].run(connection, values)


class _Compiled:
    def __init__(self, statement: Any, dialect: Dialect, names: list[str]) -> None:
        compiled = cast(ClauseElement, statement).compile(dialect=dialect, column_keys=names)
        assert isinstance(compiled, SQLCompiler)
        self._statement = statement
        self._dialect = dialect
        self._sql = compiled.string
        self._order = compiled.positiontup  # None if the driver takes values by name
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        self._fixed = {name: bind.value for name, bind in binds.items() if not bind.required}
        self._fixed |= {c.key: cast(Any, c.default).arg for c in compiled.insert_prefetch}
        self._writers: _Converters = [
            (name, write)
            for name, bind in binds.items()
            if (write := bind.type.dialect_impl(dialect).bind_processor(dialect))
        ]
        self._layout: tuple[list[str], _Converters] | None = None

    def run(self, connection: Connection, values: Sequence[Values]) -> Rows:
        refuse_write_in_read(self._sql, connection.get_execution_options())
        pooled, driver = connection.connection, self._dialect.loaded_dbapi
        try:
            cursor = pooled.cursor()
            if len(values) == 1:
                cursor.execute(self._sql, self._bound(values[0]))
            else:
                cursor.executemany(self._sql, list(map(self._bound, values)))
            if self._layout is None:
                self._layout = self._layout_of(cursor.description or ())
            fields, readers = self._layout
            rows = list(map(list, cursor.fetchall())) if fields else []
        except driver.Error as error:
            if lost := self._dialect.is_disconnect(error, pooled, None):
                connection.invalidate()
            raise exc.DBAPIError.instance(
                self._sql, None, error, driver.Error, True, lost, self._dialect
            ) from error
        for row in rows:
            for place, read in readers:
                row[place] = read(row[place])
        return Rows(fields, rows, cursor.rowcount)

    def _bound(self, values: Values) -> Any:
        bound = {**self._fixed, **values}
        for name, write in self._writers:
            bound[name] = write(bound[name])
        return bound if self._order is None else list(map(bound.__getitem__, self._order))

    def _layout_of(self, description: Sequence[Any]) -> tuple[list[str], _Converters]:
        """How a value is read can depend on the type that the database says it has."""
        dialect, readers = self._dialect, []
        for place, column in enumerate(getattr(self._statement, "exported_columns", ())):
            reading = column.type.dialect_impl(dialect)
            if read := reading.result_processor(dialect, description[place][1]):
                readers.append((place, read))
        return [name for name, *_ in description], readers
