"""The unit of work: lock sessions, change them, commit once, and only then tell anyone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Executable, Table, bindparam, insert, select, update
from sqlmodel import SQLModel

from midflight_shared.bus.messages import WAKE, Outbox, Task, events_channel, session_queue
from midflight_shared.encoding import encode
from midflight_shared.rules.verdicts import drift
from midflight_shared.settings import Settings
from midflight_shared.store.frames import Draft, encode_data, frame
from midflight_shared.store.tables import EVENTS, SESSIONS, Model, SessionRow, load

Value = TypeVar("Value")

_ONE = select(SESSIONS).where(SESSIONS.c.id == bindparam("id"))
_LOCK_ONE = _ONE.with_for_update()
_LOCK_ONE_FREE = _ONE.with_for_update(skip_locked=True)
# Always in the same order, so that two transactions cannot deadlock.
_LOCK_MANY = (
    select(SESSIONS)
    .where(SESSIONS.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(SESSIONS.c.id)
    .with_for_update()
)
_LOCK_FREE = _LOCK_MANY.with_for_update(skip_locked=True)
_UPDATE = update(SESSIONS).where(SESSIONS.c.id == bindparam("_id"))
_INSERTS: dict[Table, Executable] = {}


class Tx:
    """One transaction or, from `Node.read`, a run of reads."""

    def __init__(self, connection: Connection, settings: Settings, *, writing: bool) -> None:
        self.connection = connection
        self.settings = settings
        self.writing = writing
        self.as_owner = False  # the owner of the locked sessions does not wake itself
        self.outbox = Outbox()
        self._sessions: dict[str, tuple[SessionRow, dict[str, Any]]] = {}
        self._drafts: dict[str, list[Draft]] = defaultdict(list)
        self._inserts: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._memo: dict[object, Any] = {}

    def first(self, model: type[Model], statement: Executable, **values: Any) -> Model | None:
        row = self.connection.execute(statement, values).first()
        return None if row is None else load(model, row)

    def all(self, model: type[Model], statement: Executable, **values: Any) -> list[Model]:
        return [load(model, row) for row in self.connection.execute(statement, values)]

    def insert(self, table: Table, *rows: SQLModel | dict[str, Any]) -> None:
        if rows:
            values = [row if isinstance(row, dict) else row.__dict__ for row in rows]
            if table not in _INSERTS:
                _INSERTS[table] = insert(table)
            self.connection.execute(_INSERTS[table], values)

    def insert_at_commit(self, table: Table, row: dict[str, Any]) -> None:
        """For rows that this transaction does not read back: a bulk edit makes one statement."""
        self._inserts[table].append(row)

    def once(self, key: object, compute: Callable[[], Value]) -> Value:
        """Read something once, however many sessions of this transaction need it."""
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(Value, self._memo[key])

    def session(self, session_id: str) -> SessionRow | None:
        """Locked if this is a write. Changes to the row are saved at commit."""
        if session_id not in self._sessions:
            found = self.first(SessionRow, _LOCK_ONE if self.writing else _ONE, id=session_id)
            if found is None:
                return None
            self.track(found)
        return self._sessions[session_id][0]

    def session_exists(self, session_id: str) -> bool:
        return self.first(SessionRow, _ONE, id=session_id) is not None

    def lock(self, ids: Iterable[str], *, skip_locked: bool = False) -> list[SessionRow]:
        ids = list(ids)
        if len(ids) == 1:  # a list of values has its SQL rendered anew each time
            rows = self.all(SessionRow, _LOCK_ONE_FREE if skip_locked else _LOCK_ONE, id=ids[0])
        else:
            rows = self.all(SessionRow, _LOCK_FREE if skip_locked else _LOCK_MANY, ids=ids)
        return [self.track(row) for row in rows]

    def track(self, session: SessionRow) -> SessionRow:
        return self._sessions.setdefault(session.id, (session, dict(session.__dict__)))[0]

    def emit(
        self, session: SessionRow, kind: str, data: dict[str, Any], turn_id: str | None = None
    ) -> None:
        encoded = encode_data(data, self.settings.max_event_bytes)
        self.append(session, [(kind.encode(), encode(turn_id), encoded)])

    def append(self, session: SessionRow, drafts: list[Draft]) -> None:
        self._drafts[session.id] += drafts
        session.last_event_id += len(drafts)

    def wake(self, session: SessionRow, task: str = WAKE, job_id: str | None = None) -> None:
        """Have the session's owner look at it. With no owner, there is nobody to tell."""
        if session.worker_id and not self.as_owner:
            session.wakes += 1
            self.outbox.tasks.append(Task(session_queue(session.id), task, [session.id], job_id))

    def flush(self, write_mark: str | None = None) -> None:
        updates: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
        for session_id, changes in self._changes():
            if write_mark:
                changes["write_mark"] = write_mark
            updates[tuple(changes)].append({"_id": session_id, **changes})
        for rows in updates.values():
            self.connection.execute(_UPDATE, rows)
        for table, rows in self._inserts.items():
            self.insert(table, *rows)

        batches = {
            session_id: frame(drafts, self._sessions[session_id][0].last_event_id)
            for session_id, drafts in self._drafts.items()
        }
        self.insert(EVENTS, *({"session_id": id_, **b._asdict()} for id_, b in batches.items()))
        self.outbox.published[:0] = [(events_channel(id_), b.pack()) for id_, b in batches.items()]

    def _changes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for session, before in self._sessions.values():
            session.status = session.current_status()
            session.drifting = bool(drift_of(session))
            now = session.__dict__
            if changes := {key: now[key] for key, old in before.items() if now[key] != old}:
                yield session.id, changes


def drift_of(session: SessionRow) -> list[str]:
    if not session.observed:
        return []
    held = session.observed["config"]
    return drift(session.config, session.secret_versions, held, session.held_secrets)
