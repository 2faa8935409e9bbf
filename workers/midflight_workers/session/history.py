"""Copies a provider's own history into SQL as it grows, so that any worker can resume it."""

import asyncio
import hashlib
import logging
import os
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cryptography.exceptions import InvalidTag
from sqlalchemy import delete, select

from midflight_shared.node import Node
from midflight_shared.store.tables.logs import HISTORY, HistoryRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.providers.base import Provider
from midflight_workers.session.writes import WriteQueue

log = logging.getLogger(__name__)

_PIECE_BYTES = 4 * 1024 * 1024
_CHECKED_BYTES = 4096


@dataclass(frozen=True)
class _Saved:
    inode: int  # changes when a file is replaced
    size: int
    tail: bytes  # a digest of the last bytes, which shows when a file was rewritten


def _digest(tail: bytes) -> bytes:
    return hashlib.sha256(tail[-_CHECKED_BYTES:]).digest()


class History:
    def __init__(self, node: Node, writes: WriteQueue, provider: Provider) -> None:
        self._vault = node.vault
        self._writes = writes
        self._provider = provider
        self._files = provider.launch.site.files
        self._folder = provider.history_folder()
        self._saved: dict[str, _Saved] = {}
        self._saving = asyncio.Lock()

    @property
    def kept(self) -> bool:
        return self._folder is not None

    async def restore(self) -> None:
        if folder := self._folder:
            pieces = await self._writes.run(_load)
            await asyncio.to_thread(self._write_files, folder, pieces)

    async def save(self) -> None:
        if folder := self._folder:
            async with self._saving:
                pieces, saved = await asyncio.to_thread(self._new_pieces, folder)
                self._saved.update(saved)
                if pieces:
                    self._writes.post(partial(_store, pieces=pieces))

    def _context(self, name: str, start: int) -> str:
        return f"history {self._writes.session_id} {name} {start}"

    def _write_files(self, folder: Path, pieces: list[HistoryRow]) -> None:
        files: dict[str, list[HistoryRow]] = defaultdict(list)
        for piece in pieces:
            files[piece.name].append(piece)
        for name, parts in files.items():
            try:
                self._write_file(folder, name, b"".join(map(self._content, parts)))
            except (InvalidTag, OSError) as error:
                # The provider then finds its history short or missing, and reports the loss.
                log.warning("Could not restore %s of the provider's history: %r", name, error)

    def _content(self, piece: HistoryRow) -> bytes:
        packed = self._vault.open(piece.sealed, self._context(piece.name, piece.start))
        return zlib.decompress(packed)

    def _write_file(self, folder: Path, name: str, content: bytes) -> None:
        path = folder / name
        # A local file that goes further holds the end of a turn that was cut short.
        if not (self._files.is_file(path) and self._files.read(path).startswith(content)):
            self._files.write(path, content)
        self._saved[name] = _Saved(path.stat().st_ino, len(content), _digest(content))

    def _new_pieces(self, folder: Path) -> tuple[list[HistoryRow], dict[str, _Saved]]:
        pieces, saved = [], {}
        for path in self._provider.history_files():
            if not self._files.is_file(path):
                continue
            name = path.relative_to(folder).as_posix()
            start, added, now_saved = _read_new(path, self._saved.get(name))
            if added:
                saved[name] = now_saved
            for offset in range(0, len(added), _PIECE_BYTES):
                packed = zlib.compress(added[offset : offset + _PIECE_BYTES], level=1)
                sealed = self._vault.seal(packed, self._context(name, start + offset))
                session_id = self._writes.session_id
                pieces.append(
                    HistoryRow(
                        session_id=session_id, name=name, start=start + offset, sealed=sealed
                    )
                )
        return pieces, saved


def _read_new(path: Path, saved: _Saved | None) -> tuple[int, bytes, _Saved]:
    """Where the unsaved part starts, the part itself, and what is saved once it is."""
    with path.open("rb") as file:
        inode = os.fstat(file.fileno()).st_ino
        start = saved.size if saved else 0
        file.seek(max(0, start - _CHECKED_BYTES))
        tail = file.read(min(start, _CHECKED_BYTES))
        if saved and (inode, _digest(tail)) != (saved.inode, saved.tail):
            start, tail = file.seek(0), b""
        added = file.read()
    if path.suffix == ".jsonl":
        added = added[: added.rfind(b"\n") + 1]  # a line still being written waits
    return start, added, _Saved(inode, start + len(added), _digest(tail + added[-_CHECKED_BYTES:]))


def _load(tx: Tx, session: SessionRow) -> list[HistoryRow]:
    query = select(HISTORY).where(HISTORY.c.session_id == session.id).order_by(HISTORY.c.start)
    return tx.all(HistoryRow, query)


def _store(tx: Tx, session: SessionRow, pieces: list[HistoryRow]) -> None:
    for piece in pieces:
        same_file = (HISTORY.c.session_id == session.id, HISTORY.c.name == piece.name)
        tx.connection.execute(delete(HISTORY).where(*same_file, HISTORY.c.start >= piece.start))
        tx.insert(HISTORY, piece)
