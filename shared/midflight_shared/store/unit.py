"""The unit of work: lock sessions, change rows, commit once, and only then tell anyone.

It runs Core statements, and finds changes by itself. An ORM session takes several times as long,
and would miss a change made in place. The figures in `store/` and `bus/` are CPU time, from
`python -m benchmarks --only shortcuts`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Executable, Select, Table, bindparam, insert, select, update
from sqlmodel import SQLModel

from midflight.types.events import EventData
from midflight_shared.bus.messages import WAKE, Outbox, Task, events_channel, session_queue
from midflight_shared.encoding import encode
from midflight_shared.ids import ordered_id
from midflight_shared.rules.derive import union
from midflight_shared.rules.verdicts import drift
from midflight_shared.settings import Settings
from midflight_shared.store.deliveries import ANY_WEBHOOK, queue_session_events
from midflight_shared.store.engine import database_time
from midflight_shared.store.frames import Draft, encode_data, frame
from midflight_shared.store.prepared import prepared, run
from midflight_shared.store.rows import Model, Tracked, columns_of, row_from
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.totals import add_to_totals

Value = TypeVar("Value")


def _locking(sessions: Select[Any]) -> dict[bool, Executable]:
    """By `skip_locked`. The outer query reads the clock, so only once the row is ours.

    A second query for the time would add a round trip. For the same reason it asks whether there
    are webhooks.
    """
    return {
        skip: select(
            sessions.with_for_update(skip_locked=skip).subquery(), database_time(), ANY_WEBHOOK
        )
        for skip in (False, True)
    }


_NOW = prepared(select(database_time()))
_COLUMNS = SESSIONS.c.keys()
_ONE = prepared(select(SESSIONS).where(SESSIONS.c.id == bindparam("id")))
# A list of ids has its SQL rendered anew each time, so only this one can be prepared.
_LOCK_ONE = {skip: prepared(lock) for skip, lock in _locking(_ONE).items()}
_LOCK_MANY = _locking(
    select(SESSIONS)
    .where(SESSIONS.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(SESSIONS.c.id)  # always the same order, so that two transactions cannot deadlock
)


class Tx:
    """One transaction or, from `Node.read`, a run of reads.

    A write saves, at commit, whatever has changed in the rows that it read or inserted.
    """

    def __init__(self, connection: Connection, settings: Settings, *, writing: bool) -> None:
        self.connection = connection
        self.settings = settings
        self.writing = writing
        self.as_owner = False  # the owner of the locked sessions does not wake itself
        self.outbox = Outbox()
        self._sessions: dict[str, SessionRow] = {}
        self._tracked: dict[int, Tracked] = {}
        self._drafts: dict[str, list[Draft]] = defaultdict(list)
        self._inserts: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._totals: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._memo: dict[object, Any] = {}
        self._now: float | None = None
        self._any_webhook = False

    @property
    def now(self) -> float:
        """Unix seconds on the database's clock, since no two nodes' clocks need agree.

        Locking a session moves it on, past every time that the lock's earlier holders saw.
        """
        if self._now is None:
            [[self._now]] = run(self.connection, _NOW).values
        return self._now

    def new_id(self, kind: str) -> str:
        """For rows that are listed or served in the order of their ids."""
        return ordered_id(kind, self.now)

    def first(self, model: type[Model], statement: Executable, **values: Any) -> Model | None:
        fields, rows, _ = run(self.connection, statement, values)
        return self.track(row_from(model, zip(fields, rows[0], strict=True))) if rows else None

    def all(self, model: type[Model], statement: Executable, **values: Any) -> list[Model]:
        fields, rows, _ = run(self.connection, statement, values)
        return [self.track(row_from(model, zip(fields, row, strict=True))) for row in rows]

    def track(self, row: Model) -> Model:
        if self.writing:
            self._tracked[id(row)] = Tracked(row)
        return row

    def insert(self, table: Table, *rows: SQLModel | dict[str, Any]) -> None:
        if rows:
            values = [row if isinstance(row, dict) else columns_of(self.track(row)) for row in rows]
            run(self.connection, _insert_into(table), *values)

    def insert_at_commit(self, table: Table, row: dict[str, Any]) -> None:
        """For rows that this transaction does not read back: they share one statement."""
        self._inserts[table].append(row)

    def add_at_commit(self, table: Table, key: dict[str, Any], **amounts: float | None) -> None:
        """For running totals that other sessions share: their rows are locked last, and briefly."""
        self._totals[table].append({**key, **amounts})

    def save(self, row: SQLModel, **changes: Any) -> None:
        """Change a row now, for the sake of later queries in this transaction."""
        for name, value in changes.items():
            setattr(row, name, value)
        self._save_changes([self._tracked[id(row)]])

    def once(self, key: object, compute: Callable[[], Value]) -> Value:
        """Read something once, however many sessions of this transaction need it."""
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(Value, self._memo[key])

    def session(self, session_id: str) -> SessionRow | None:
        """Locked if this is a write."""
        if session_id not in self._sessions:
            if self.writing:
                self.lock([session_id])
            elif found := run(self.connection, _ONE, {"id": session_id}).values:
                self._sessions[session_id] = _session_from(found[0])
        return self._sessions.get(session_id)

    def session_exists(self, session_id: str) -> bool:
        return bool(run(self.connection, _ONE, {"id": session_id}).values)

    def lock(self, ids: Iterable[str], *, skip_locked: bool = False) -> list[SessionRow]:
        ids = list(ids)
        if len(ids) == 1:
            found = run(self.connection, _LOCK_ONE[skip_locked], {"id": ids[0]})
        else:
            found = run(self.connection, _LOCK_MANY[skip_locked], {"ids": ids})
        locked = []
        for *values, self._now, self._any_webhook in found.values:
            session = _session_from(values)
            if session.id not in self._sessions:
                self._sessions[session.id] = self.track(session)
            locked.append(self._sessions[session.id])
        return locked

    def emit(self, session: SessionRow, data: EventData, turn_id: str | None = None) -> None:
        encoded = encode_data(data.model_dump(warnings=False), self.settings.max_event_bytes)
        self.append(session, [(data.event_type.encode(), encode(turn_id), encoded)])

    def append(self, session: SessionRow, drafts: list[Draft]) -> None:
        self._drafts[session.id] += drafts
        session.last_event_id += len(drafts)

    def wake(self, session: SessionRow, task: str = WAKE, job_id: str | None = None) -> None:
        """Have the session's owner look at it. With no owner, there is nobody to tell."""
        if session.worker_id and not self.as_owner:
            session.wakes += 1
            self.outbox.tasks.append(Task(session_queue(session.id), task, [session.id], job_id))

    def flush(self, write_mark: str | None = None) -> None:
        """`write_mark` is left on each session that has changed."""
        self._save_changes(self._tracked.values(), write_mark)
        if self._any_webhook:
            for session_id, drafts in self._drafts.items():
                queue_session_events(self, self._sessions[session_id], drafts)
        for table, rows in self._inserts.items():
            self.insert(table, *rows)
        batches = {
            session_id: frame(drafts, self._sessions[session_id].last_event_id, self.now)
            for session_id, drafts in self._drafts.items()
        }
        self.insert(EVENTS, *({"session_id": id_, **b._asdict()} for id_, b in batches.items()))
        for table in sorted(self._totals, key=str):
            add_to_totals(self.connection, table, self._totals[table])
        self.outbox.published[:0] = [(events_channel(id_), b.pack()) for id_, b in batches.items()]

    def _save_changes(self, rows: Iterable[Tracked], write_mark: str | None = None) -> None:
        """One statement for all the rows of a table that changed the same columns."""
        alike: dict[tuple[Table, tuple[str, ...]], list[dict[str, Any]]] = defaultdict(list)
        for tracked in rows:
            if changes := tracked.take_changes():
                table = tracked.table
                if isinstance(tracked.row, SessionRow):
                    # Most commits only add events, which cannot change the summary.
                    if changes.keys() != {"last_event_id"} and _update_summary(tracked.row):
                        changes |= tracked.take_changes()
                    if write_mark:
                        changes["write_mark"] = write_mark
                key = {f"_{name}": getattr(tracked.row, name) for name in _key_of(table)}
                alike[table, tuple(changes)].append(key | changes)
        for (table, _), values in alike.items():
            run(self.connection, _update_by_key(table), *values)


def _session_from(values: Iterable[Any]) -> SessionRow:
    return row_from(SessionRow, zip(_COLUMNS, values, strict=True))


@cache
def _insert_into(table: Table) -> Executable:
    return prepared(insert(table).inline())


@cache
def _key_of(table: Table) -> list[str]:
    return table.primary_key.columns.keys()


@cache
def _update_by_key(table: Table) -> Executable:
    by_key = (key == bindparam(f"_{key.name}") for key in table.primary_key)
    return prepared(update(table).where(*by_key))


def _update_summary(session: SessionRow) -> bool:
    """Sets the columns that exist so that lists can filter by them. False if they were right."""
    status, drifting = session.current_status(), bool(drift_of(session))
    if stale := (status, drifting) != (session.status, session.drifting):
        session.status, session.drifting = status, drifting
    return stale


def drift_of(session: SessionRow) -> list[str]:
    if not session.observed:
        return []
    held = session.observed["config"]
    keys = drift(session.config, session.secret_versions, held, session.held_secrets)
    outdated = session.observed.get("outdated")
    return union(keys, outdated) if outdated else keys
