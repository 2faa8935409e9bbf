"""A session's large values in SQL, each a run of compressed and encrypted pieces.

They never pass through the writer. One piece moves at a time, in a transaction of its own, so
the longest that any other session waits is the time for one piece.
"""

import asyncio
import hashlib
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from cryptography.exceptions import InvalidTag
from sqlalchemy import ColumnElement, Executable, Table, delete, func, insert, select, update

from midflight_shared.errors import NotOwner
from midflight_shared.node import Node
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

Value = TypeVar("Value")

PIECE_BYTES = 1024 * 1024
_MOST_ROWS = 1000  # in one statement


@dataclass
class Piece:
    """What is known of a piece without fetching it. The first release stored no size or digest."""

    start: int
    stored_bytes: int
    size: int | None
    digest: bytes | None

    def matches(self, content: bytes) -> bool:
        return self.digest == hashlib.sha256(content).digest()


class LargeValues:
    """`table` has the columns of `HistoryRow`. A change raises `NotOwner` unless `session` still
    has the owner and the epoch that it was read with. One that is not `fenced` need not exist yet.
    """

    def __init__(
        self, node: Node, session: SessionRow, table: Table, *, fenced: bool = True
    ) -> None:
        self._fenced = fenced
        self._node = node
        self._session = session
        self._table = table

    async def names(self) -> list[str]:
        column = self._table.c
        query = select(column.name).where(column.session_id == self._session.id, column.start == 0)
        return [name for (name,) in await self._select(query)]

    async def pieces(self, name: str) -> list[Piece]:
        column = self._table.c
        query = select(column.start, func.length(column.sealed), column.size, column.digest)
        query = query.where(self._of(name)).order_by(column.start).limit(_MOST_ROWS)
        pieces: list[Piece] = []
        while True:
            rows = await self._select(
                query.where(column.start > (pieces[-1].start if pieces else -1))
            )
            for start, stored_bytes, size, sealed_digest in rows:
                digest = self._open_digest(name, start, sealed_digest)
                pieces.append(Piece(start, stored_bytes, size, digest))
            if len(rows) < _MOST_ROWS:
                return pieces

    async def fetch(self, name: str, pieces: list[Piece]) -> AsyncIterator[bytes]:
        """The content of consecutive pieces. Those with no digest are given one, in SQL too.

        Raises `InvalidTag` for a damaged piece.
        """
        column = self._table.c
        for run in _runs(pieces):
            query = select(column.sealed).where(self._of(name, run)).order_by(column.start)
            rows = await self._select(query)
            opened = partial(self._open, name, run, [sealed for (sealed,) in rows])
            contents = await asyncio.to_thread(opened)
            await self._describe(name, run, contents)
            yield b"".join(contents)

    async def put(self, name: str, start: int, content: bytes) -> None:
        """Store the piece that follows the last one. `content` is at most `PIECE_BYTES`."""
        columns = await asyncio.to_thread(self._seal, name, start, content)
        # An earlier attempt may have been committed, though its reply was lost.
        earlier = delete(self._table).where(self._of(name), self._table.c.start == start)
        key = {"session_id": self._session.id, "name": name, "start": start}
        await self._change([earlier, insert(self._table).values(**key, **columns)])

    async def remove(self, name: str, last_pieces: list[Piece]) -> None:
        """Goes backwards, so that what is left is always a beginning of the value."""
        for run in reversed(list(_runs(last_pieces))):
            await self._change([delete(self._table).where(self._of(name, run))])

    async def read(self, name: str) -> AsyncIterator[bytes]:
        """A whole value, a piece at a time. One that is not there is empty."""
        async for content in self.fetch(name, await self.pieces(name)):
            yield content

    async def write(self, name: str, contents: AsyncIterable[bytes] | bytes) -> None:
        """Replace a whole value."""
        await self.remove(name, await self.pieces(name))
        start = 0
        async for content in _once(contents) if isinstance(contents, bytes) else contents:
            for offset in range(0, len(content), PIECE_BYTES):
                await self.put(name, start + offset, content[offset : offset + PIECE_BYTES])
            start += len(content)

    async def _describe(self, name: str, run: list[Piece], contents: list[bytes]) -> None:
        statements: list[Executable] = []
        for piece, content in zip(run, contents, strict=True):
            if piece.digest is None:
                piece.size, piece.digest = len(content), hashlib.sha256(content).digest()
                digest = self._seal_digest(name, piece.start, piece.digest)
                row = update(self._table).where(self._of(name, [piece]))
                statements.append(row.values(size=piece.size, digest=digest))
        if statements:
            await self._change(statements)

    def _of(self, name: str, run: list[Piece] | None = None) -> ColumnElement[bool]:
        column = self._table.c
        of_value = (column.session_id == self._session.id) & (column.name == name)
        return of_value & column.start.between(run[0].start, run[-1].start) if run else of_value

    def _context(self, name: str, start: int) -> str:
        return f"{self._table.name} {self._session.id} {name} {start}"

    def _seal(self, name: str, start: int, content: bytes) -> dict[str, object]:
        packed = zlib.compress(content, level=1)
        return {
            "sealed": self._node.vault.seal(packed, self._context(name, start)),
            "size": len(content),
            "digest": self._seal_digest(name, start, hashlib.sha256(content).digest()),
        }

    def _open(self, name: str, run: list[Piece], sealed: list[bytes]) -> list[bytes]:
        return [
            zlib.decompress(self._node.vault.open(one, self._context(name, piece.start)))
            for piece, one in zip(run, sealed, strict=True)
        ]

    def _seal_digest(self, name: str, start: int, digest: bytes) -> bytes:
        """In the clear, it would let a reader of the database confirm a guess at the content."""
        return self._node.vault.seal(digest, f"digest of {self._context(name, start)}")

    def _open_digest(self, name: str, start: int, sealed: bytes | None) -> bytes | None:
        with suppress(InvalidTag):
            return sealed and self._node.vault.open(
                sealed, f"digest of {self._context(name, start)}"
            )
        return None

    async def _select(self, query: Executable) -> list[Any]:
        return await self._transfer(self._node.read, lambda tx: list(tx.connection.execute(query)))

    async def _change(self, statements: list[Executable]) -> None:
        session = self._session
        owner = select(SESSIONS.c.worker_id, SESSIONS.c.epoch).where(SESSIONS.c.id == session.id)

        def change(tx: Tx) -> None:
            for statement in statements:
                tx.connection.execute(statement)
            if not self._fenced:
                return
            # Last, so that the session is locked for the commit only, and not for the upload.
            now = tx.connection.execute(owner.with_for_update(read=True)).first()
            if now is None or (now.worker_id, now.epoch) != (session.worker_id, session.epoch):
                raise NotOwner(now.worker_id if now else None)

        await self._transfer(self._node.write, change)

    async def _transfer(
        self, run: Callable[[Callable[[Tx], Value]], Awaitable[Value]], work: Callable[[Tx], Value]
    ) -> Value:
        async def attempt() -> Value:
            async with self._node.large_transfers:
                return await run(work)

        return await self._node.outwait(attempt)


async def _once(content: bytes) -> AsyncIterator[bytes]:
    yield content


def _runs(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Consecutive pieces in groups that are small enough for one statement."""
    run: list[Piece] = []
    run_bytes = 0
    for piece in pieces:
        piece_bytes = piece.size or piece.stored_bytes
        if run and (run_bytes + piece_bytes > PIECE_BYTES or len(run) == _MOST_ROWS):
            yield run
            run, run_bytes = [], 0
        run.append(piece)
        run_bytes += piece_bytes
    if run:
        yield run
