"""Copies a program's own history into SQL as it grows, so that any worker can resume it."""

import asyncio
import hashlib
import io
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from cryptography.exceptions import InvalidTag

from midflight_shared.sessions.conversations import prefix_of
from midflight_shared.sessions.forks.history import CHECKED_BYTES, Extent, extent_of
from midflight_shared.sessions.large_values import PIECE_BYTES, LargeValues, Piece
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.masked import MaskedProvider

log = logging.getLogger(__name__)

Value = TypeVar("Value")


@dataclass(frozen=True)
class _Mark:
    """How far a file is saved, and enough to tell cheaply that it has only grown since."""

    size: int
    inode: int  # changes when the file is replaced
    tail: bytes  # a digest of the bytes before `size`, which changes when it is rewritten

    @classmethod
    def at(cls, file: IO[bytes], size: int) -> "_Mark":
        file.seek(max(0, size - CHECKED_BYTES))
        tail = hashlib.sha256(file.read(min(size, CHECKED_BYTES))).digest()
        return cls(size, os.fstat(file.fileno()).st_ino, tail)

    def fits(self, file: IO[bytes]) -> bool:
        return self == self.at(file, self.size)


class History:
    """Its plain methods block, and run off the event loop."""

    def __init__(
        self,
        store: LargeValues,
        provider: MaskedProvider,
        folder: Path,
        patience: float,
        prefix: str = "",
    ) -> None:
        """The stored names of this provider's files begin with `prefix`."""
        self._prefix = prefix
        self._store = store
        self._provider = provider
        self._site = provider.launch.site
        self._files = self._site.files
        self._folder = folder
        self._patience = patience
        self._marks: dict[str, _Mark] = {}
        self._saving = asyncio.Lock()

    async def restore(self, *, exact: bool = False) -> None:
        """Fetch what the disk lacks. A file there that goes further holds the end of a turn that
        was cut short, and is kept unless `exact`.
        """
        await self._on_disk(self._files.hand_over, self._folder)
        for name in await self._store.names():
            if prefix_of(name) != self._prefix:
                continue
            try:
                await self._restore_file(name, exact)
            except (InvalidTag, OSError) as error:
                # The provider then finds its history short or missing, and reports the loss.
                log.warning("Could not restore %s of the provider's history: %r", name, error)

    async def save(self) -> None:
        """Returns when SQL has what the files held as it was called."""
        async with self._saving:
            for name, only_grown in (await self._on_disk(self._changed_files)).items():
                if not only_grown:
                    await self._remove_outdated_pieces(name)
                await self._save_growth(name)

    def extents(self) -> dict[str, Extent]:
        """How far each file is saved."""
        return {name: extent_of(name, mark.size, mark.tail) for name, mark in self._marks.items()}

    async def _restore_file(self, name: str, exact: bool) -> None:
        pieces = await self._store.pieces(name)
        undescribed = any(piece.digest is None for piece in pieces)
        if undescribed and await self._on_disk(self._files.is_file, self._path(name)):
            async for _ in self._store.fetch(name, pieces):
                pass  # they now have digests to compare the file with
        present, mark = await self._on_disk(self._compare, name, pieces)
        if missing := pieces[present:]:
            rest = await self._on_disk(self._temporary_file)
            try:
                async for content in self._store.fetch(name, missing):
                    await self._on_disk(rest.write, content)
                mark = await self._on_disk(self._complete, name, missing[0].start, rest)
            finally:
                await self._on_disk(rest.close)
        elif exact and mark:
            mark = await self._on_disk(self._complete, name, mark.size, io.BytesIO())
        if mark:
            self._marks[name] = mark

    async def _remove_outdated_pieces(self, name: str) -> None:
        self._marks.pop(name, None)
        pieces = await self._store.pieces(name)
        present, mark = await self._on_disk(self._compare, name, pieces)
        if mark:
            await self._store.remove(name, pieces[present:])
            self._marks[name] = mark

    async def _save_growth(self, name: str) -> None:
        more = name in self._marks
        while more:
            mark = self._marks[name]
            content, after, more = await self._on_disk(self._next_piece, name, mark)
            if content:
                await self._store.put(name, mark.size, content)
                self._marks[name] = after

    async def _on_disk(self, call: Callable[..., Value], *arguments: object) -> Value:
        """A stalled volume must not keep a turn from ending."""
        async with asyncio.timeout(self._patience):
            return await off_loop(call, *arguments)

    def _path(self, name: str) -> Path:
        return self._folder / name.removeprefix(self._prefix)

    def _temporary_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._site.scratch)

    def _compare(self, name: str, pieces: list[Piece]) -> tuple[int, _Mark | None]:
        """How many of the pieces the file begins with, and its mark after them if it exists."""
        if not self._files.is_file(self._path(name)):
            return 0, None
        present = size = 0
        with self._files.open(self._path(name)) as file:
            for piece in pieces:
                if not piece.matches(file.read(piece.size or 0)):
                    break
                present, size = present + 1, file.tell()
            return present, _Mark.at(file, size)

    def _complete(self, name: str, kept_bytes: int, rest: IO[bytes]) -> _Mark:
        """Replace the file with its first `kept_bytes`, followed by `rest`."""
        path = self._path(name)
        with self._files.replace(path) as whole:
            if kept_bytes:
                with self._files.open(path) as beginning:
                    shutil.copyfileobj(beginning, whole)
                whole.truncate(whole.seek(kept_bytes))
            rest.seek(0)
            shutil.copyfileobj(rest, whole)
            size = whole.tell()
        with self._files.open(path) as file:
            return _Mark.at(file, size)

    def _changed_files(self) -> dict[str, bool]:
        """Name → whether the file has only grown since it was saved."""
        paths = self._provider.history_files()
        self._folder = self._provider.history_folder() or self._folder
        changed = {}
        for path in filter(self._files.is_file, paths):
            name = self._prefix + path.relative_to(self._folder).as_posix()
            mark = self._marks.get(name)
            with self._files.open(path) as file:
                size = os.fstat(file.fileno()).st_size
                if mark and mark.fits(file):
                    if size > mark.size:
                        changed[name] = True
                elif size:  # an empty one is about to be written
                    changed[name] = False
        return changed

    def _next_piece(self, name: str, mark: _Mark) -> tuple[bytes, _Mark, bool]:
        """The piece after `mark`, the mark after that, and whether more may follow."""
        with self._files.open(self._path(name)) as file:
            if not mark.fits(file):
                return b"", mark, False  # rewritten just now; the next save sees that
            file.seek(mark.size)
            content = file.read(PIECE_BYTES)
            more = len(content) == PIECE_BYTES
            # A line that is still being written waits, unless it fills a piece by itself.
            if name.endswith(".jsonl") and (b"\n" in content or not more):
                content = content[: content.rfind(b"\n") + 1]
            return content, _Mark.at(file, mark.size + len(content)), more
