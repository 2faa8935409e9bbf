"""A parcel carries a job's request or answer when that may be large, or hold a user's text.

A job's own row passes through Redis and stays in SQL for a while, so it holds only the parcel's
name. The parcel is encrypted, moves one piece to a transaction, and is deleted once it is read.
"""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from sqlalchemy import ColumnElement, delete, select

from midflight_shared.encoding import encode
from midflight_shared.errors import Refusal
from midflight_shared.node import Node
from midflight_shared.store.tables.parcels import PARCELS
from midflight_shared.store.unit import Tx

# JSON values, but for the key `content`, which holds bytes.
Contents = dict[str, Any]

KEEP_SECONDS = 600  # for one whose reader has gone
_PIECE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Parcel:
    node: Node
    session_id: str
    name: str

    async def send(self, contents: Contents) -> None:
        packed = await asyncio.to_thread(_pack, contents)
        # The last piece is a short one, even if it is empty. That is how a reader knows the end.
        for number, start in enumerate(range(0, len(packed) + 1, _PIECE_BYTES)):
            piece = packed[start : start + _PIECE_BYTES]
            async with self.node.large_transfers:
                await self.node.write(partial(self._store, number=number, piece=piece))

    async def receive(self) -> Contents:
        pieces: list[bytes] = []
        while not pieces or len(pieces[-1]) == _PIECE_BYTES:
            async with self.node.large_transfers:
                pieces.append(await self.node.read(partial(self._fetch, number=len(pieces))))
        return await asyncio.to_thread(_unpack, pieces)

    async def discard(self) -> None:
        stored = select(PARCELS.c.number).where(self._pieces)
        for number in await self.node.read(lambda tx: tx.connection.scalars(stored).all()):
            await self.node.write(partial(self._delete, number=number))

    @property
    def _pieces(self) -> ColumnElement[bool]:
        return (PARCELS.c.session_id == self.session_id) & (PARCELS.c.name == self.name)

    def _store(self, tx: Tx, number: int, piece: bytes) -> None:
        self._delete(tx, number)  # a job may be done again after an outage
        sealed = self.node.vault.seal(piece, f"parcel {self.name} {number}")
        key = {"session_id": self.session_id, "name": self.name, "number": number}
        tx.insert(PARCELS, {**key, "sealed": sealed, "created_at": tx.now})

    def _fetch(self, tx: Tx, number: int) -> bytes:
        piece = select(PARCELS.c.sealed).where(self._pieces, PARCELS.c.number == number)
        if (sealed := tx.connection.scalar(piece)) is None:
            raise Refusal(409, "request_withdrawn", "The session was deleted meanwhile.")
        return self.node.vault.open(sealed, f"parcel {self.name} {number}")

    def _delete(self, tx: Tx, number: int) -> None:
        tx.connection.execute(delete(PARCELS).where(self._pieces, PARCELS.c.number == number))


def forget_old_parcels(tx: Tx) -> None:
    tx.connection.execute(delete(PARCELS).where(PARCELS.c.created_at < tx.now - KEEP_SECONDS))


def _pack(contents: Contents) -> bytes:
    """The JSON, and then a line break and the bytes, if there are any."""
    values = encode({key: value for key, value in contents.items() if key != "content"})
    return b"\n".join([values, contents["content"]]) if "content" in contents else values


def _unpack(pieces: list[bytes]) -> Contents:
    values, has_content, content = b"".join(pieces).partition(b"\n")
    return {**orjson.loads(values), **({"content": content} if has_content else {})}
