"""Stores the `update` events of many sessions together, and loads none of their rows.

Most of what a worker commits is a chunk or two for each of many sessions. For 50 sessions that
takes 1.8 ms so, and 6.6 with their rows (`python -m benchmarks --only shortcuts`). No other type of
event may come this way, since webhooks would miss it.
"""

from typing import NamedTuple

from sqlalchemy import text

from midflight_shared.bus.messages import events_channel
from midflight_shared.encoding import encode
from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.frames import Batch, Draft, frame
from midflight_shared.store.prepared import prepared, run
from midflight_shared.store.unit import Tx

# `added` maps a session's id to its epoch and its number of new events. One statement locks the
# rows, checks their owner, and takes ids for the events.
_NUMBER_ON_SQLITE = prepared(
    text("""
    UPDATE sessions
    SET last_event_id = last_event_id + json_extract(added.value, '$[1]'), write_mark = :mark
    FROM json_each(:added) AS added
    WHERE sessions.id = added.key AND epoch = json_extract(added.value, '$[0]')
        AND +worker_id = :worker_id -- the plus keeps SQLite from going through all that it owns
    RETURNING id, last_event_id
""")
)
# With arrays, since the planner would answer a join by reading every session.
_NUMBER_ON_POSTGRESQL = prepared(
    text("""
    UPDATE sessions
    SET last_event_id = last_event_id + CAST(CAST(:added AS jsonb) -> id ->> 1 AS integer),
        write_mark = :mark
    WHERE id = ANY(ARRAY(
        SELECT id FROM sessions
        WHERE id = ANY(ARRAY(SELECT jsonb_object_keys(CAST(:added AS jsonb))))
            AND epoch = CAST(CAST(:added AS jsonb) -> id ->> 0 AS integer)
            AND worker_id = :worker_id
        FOR UPDATE SKIP LOCKED
    ))
    RETURNING id, last_event_id
""")
)
_INSERT = "INSERT INTO events (session_id, first_id, last_id, frames) "
_INSERT_ON_SQLITE = _INSERT + "VALUES (?, ?, ?, ?)"
_INSERT_ON_POSTGRESQL = (
    _INSERT + "SELECT * FROM unnest(%b::text[], %b::bigint[], %b::bigint[], %b::bytea[])"
)


class Updates(NamedTuple):
    epoch: int
    drafts: list[Draft]


def append_updates(tx: Tx, worker_id: str, mark: str, updates: dict[str, Updates]) -> set[str]:
    """Returns the ids of the sessions that took theirs. `tx` must not have read those rows.

    A session is left out if it has another owner or epoch, or if someone has its row locked.
    """
    if not updates:
        return set()
    added = {id_: (epoch, len(drafts)) for id_, (epoch, drafts) in updates.items()}
    number = _NUMBER_ON_SQLITE if is_sqlite(tx.connection) else _NUMBER_ON_POSTGRESQL
    values = {"added": encode(added).decode(), "worker_id": worker_id, "mark": mark}
    last_ids = run(tx.connection, number, values).values
    now = tx.now
    batches = {id_: frame(updates[id_].drafts, last_id, now) for id_, last_id in last_ids}
    if batches:
        _insert(tx, batches)
    tx.outbox.published += [(events_channel(id_), batch.pack()) for id_, batch in batches.items()]
    return set(batches)


def _insert(tx: Tx, batches: dict[str, Batch]) -> None:
    rows = [(session_id, *batch) for session_id, batch in batches.items()]
    if is_sqlite(tx.connection):
        tx.connection.exec_driver_sql(_INSERT_ON_SQLITE, rows)
    else:
        columns = tuple(map(list, zip(*rows, strict=True)))
        tx.connection.exec_driver_sql(_INSERT_ON_POSTGRESQL, columns)
