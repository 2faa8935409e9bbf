"""Copying the turns that ran, and their events, for a fork's readers and for its hand-overs.

Events of no turn, or of a later one that was already queued, are left out. The rest are numbered
afresh, since a session's events have no gaps.
"""

from bisect import bisect_left
from functools import partial
from typing import Any

import orjson
from sqlalchemy import Select, select

from midflight.types import TurnEnded, Usage
from midflight_shared.encoding import encode
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.sessions.forks.renaming import Renaming
from midflight_shared.sessions.replies import reply_fields
from midflight_shared.store.frames import Batch, event_lines, read_after
from midflight_shared.store.paging import Window, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.turns import TURNS, TurnRow
from midflight_shared.store.unit import Tx

Json = dict[str, Any]

_TURNS_AT_ONCE = 100
_PARENTS_OWN = ("approval.", "budget.")  # types of event
_NOTHING_SPENT = Usage().model_dump()


def turns_that_ran(session_id: str, *columns: str) -> Select[Any]:
    query = select(*TURNS.c[columns]) if columns else select(TURNS)
    return query.where(TURNS.c.session_id == session_id, TURNS.c.started_at.is_not(None))


class TranscriptCopy:
    """Up to the end of `last`, a turn of the parent."""

    def __init__(self, node: Node, last: TurnRow, fork_id: str, renaming: Renaming) -> None:
        self.turn_ids: dict[str, str] = {}  # the parent's → the fork's
        self.event_ids: list[int] = []  # in the parent, of the events that were copied
        self._node = node
        self._last = last
        self._fork_id = fork_id
        self._renaming = renaming

    def event_id(self, parents: int) -> int:
        """The fork's id for that event, or for the next that was copied."""
        return bisect_left(self.event_ids, parents) + 1

    async def make(self) -> None:
        ids = self._turns("id")
        found = await self._node.read(lambda tx: list(tx.connection.scalars(ids)))
        self.turn_ids = {turn_id: new_id("turn") for turn_id in found}
        await self._copy_events()
        copied_up_to: int | None = 0
        while copied_up_to is not None:
            rows, copied_up_to = await self._node.read(partial(self._rows, after=copied_up_to))
            await self._node.write(partial(_insert_turns, rows=rows))

    def _turns(self, *columns: str) -> Select[Any]:
        ran = turns_that_ran(self._last.session_id, *columns)
        return ran.where(TURNS.c.position <= self._last.position)

    async def _copy_events(self) -> None:
        cursor, ended = 0, False
        while not ended and (batch := await self._node.read(partial(self._events, after=cursor))):
            cursor, first_id, frames = batch.last_id, len(self.event_ids) + 1, []
            for event in map(orjson.loads, event_lines(self._renaming.in_bytes(batch.frames))):
                if event["turn_id"] in self.turn_ids and not event["type"].startswith(_PARENTS_OWN):
                    frames.append(self._frame(event))
                ended = (event["type"], event["turn_id"]) == (TurnEnded.event_type, self._last.id)
                if ended:
                    break
            if frames:
                copy = Batch(first_id, len(self.event_ids), b"".join(frames))
                await self._node.write(partial(self._insert_events, batch=copy))

    def _events(self, tx: Tx, after: int) -> Batch | None:
        return read_after(tx.connection, self._last.session_id, after)

    def _insert_events(self, tx: Tx, batch: Batch) -> None:
        tx.insert(EVENTS, {"session_id": self._fork_id, **batch._asdict()})

    def _frame(self, event: Json) -> bytes:
        self.event_ids.append(event["id"])
        copy: Json = event | {"id": len(self.event_ids), "turn_id": self.turn_ids[event["turn_id"]]}
        if event["type"] == TurnEnded.event_type:
            copy["data"] = event["data"] | {"usage": _NOTHING_SPENT}
        return b"id: %d\nevent: %b\ndata: %b\n\n" % (
            copy["id"],
            copy["type"].encode(),
            encode(copy),
        )

    def _rows(self, tx: Tx, after: int) -> tuple[list[Json], int | None]:
        """The next page, and the position of its last turn if more follow."""
        later = self._turns().where(TURNS.c.position > after)
        turns, more = read_page(tx, TurnRow, later, TURNS.c.position, Window(_TURNS_AT_ONCE))
        return [self._row(tx, turn) for turn in turns], turns[-1].position if more else None

    def _row(self, tx: Tx, turn: TurnRow) -> Json:
        reply = reply_fields(tx, turn)  # that of a turn which lost its worker is not in its row
        return {
            **self._renaming.in_json(columns_of(turn) | {"text": reply["text"]}),
            **_NOTHING_SPENT,
            "id": self.turn_ids[turn.id],
            "session_id": self._fork_id,
            "position": self.event_id(turn.position),
            "started_event_id": turn.started_event_id and self.event_id(turn.started_event_id),
            "text_truncated": reply["text_truncated"],
            "idempotency_key": None,
        }


def _insert_turns(tx: Tx, rows: list[Json]) -> None:
    tx.insert(TURNS, *rows)
