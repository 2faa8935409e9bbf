"""Cutting a program's own history at a turn's end, and copying it as another conversation.

Claude Code and Codex name a conversation by a UUID, in its files and in their names. With a new
one throughout, the copy shares no file and no index entry with the original, even in one home.
"""

import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from uuid import uuid4

from cryptography.exceptions import InvalidTag
from sqlalchemy import select

from midflight_shared.node import Node
from midflight_shared.sessions.conversations import state_of
from midflight_shared.sessions.deletion import UUID
from midflight_shared.sessions.forks.renaming import Renaming
from midflight_shared.sessions.large_values import LargeValues
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.forks import FORK_POINTS, ForkPointRow
from midflight_shared.store.tables.logs import HISTORY
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx

CHECKED_BYTES = 4096  # of a file's end, to tell that it has only grown since

Extent = tuple[int, str]  # a file's size, and a check of its end

_PART_OF_AN_ID = re.compile(rb"[\w-]{0,200}\Z")


class _Rewritten(Exception):
    """A file no longer begins with what it held at the fork point."""


def extent_of(name: str, size: int, tail_digest: bytes) -> Extent:
    """Only a transcript is rewritten. Its random ids also keep the digest from giving it away."""
    return size, tail_digest[:8].hex() if name.endswith(".jsonl") else ""


def note_fork_point(tx: Tx, session: SessionRow, turn: TurnRow, files: dict[str, Extent]) -> None:
    provider = turn.provider or session.provider
    point = {"session_id": session.id, "provider": provider, "position": turn.position}
    tx.insert_at_commit(FORK_POINTS, point | {"state": state_of(session, provider), "files": files})


def latest_points(tx: Tx, session_id: str, position: int) -> list[ForkPointRow]:
    """Each provider's last, up to the turn at that position."""
    column = FORK_POINTS.c
    points = select(FORK_POINTS).where(column.session_id == session_id, column.position <= position)
    latest = points.order_by(column.position.desc()).limit(1)
    return [
        point
        for provider in tx.settings.providers
        for point in tx.all(ForkPointRow, latest.where(column.provider == provider))
    ]


async def copy_history(
    node: Node, parent: SessionRow, fork: SessionRow, point: ForkPointRow, renaming: Renaming
) -> ForkPointRow | None:
    """The same point in the copy. None, with nothing stored, if it cannot be cut there."""
    conversation = str(point.state.get("session_id") or point.state.get("thread"))
    if not UUID.fullmatch(conversation):
        return None
    # Codex's begin with the time, and have a version of their own.
    renaming = Renaming({**renaming.ids, conversation: conversation[:15] + str(uuid4())[15:]})
    theirs = LargeValues(node, parent, HISTORY, fenced=False)
    ours = LargeValues(node, fork, HISTORY, fenced=False)
    files = {}
    with suppress(_Rewritten, InvalidTag):
        for name, extent in point.files.items():
            copy, end = renaming.in_json(name), _End()
            contents = _renamed(_up_to(theirs.read(name), name, tuple(extent)), renaming, end)
            await ours.write(copy, contents)
            files[copy] = end.extent(copy)
        return copy_of(point, session_id=fork.id, state=renaming.in_json(point.state), files=files)
    for copy in renaming.in_json(list(point.files)):
        await ours.write(copy, b"")
    return None


class _End:
    """Of a file that passes by in pieces."""

    def __init__(self) -> None:
        self.size = 0
        self._tail = b""

    def after(self, content: bytes) -> bytes:
        self.size += len(content)
        self._tail = (self._tail + content)[-CHECKED_BYTES:]
        return content

    def extent(self, name: str) -> Extent:
        return extent_of(name, self.size, hashlib.sha256(self._tail).digest())


async def _up_to(contents: AsyncIterator[bytes], name: str, extent: Extent) -> AsyncIterator[bytes]:
    size, end = extent[0], _End()
    while end.size < size and (content := await anext(contents, None)):
        yield end.after(content[: size - end.size])
    if end.extent(name) != extent:
        raise _Rewritten


async def _renamed(
    contents: AsyncIterator[bytes], renaming: Renaming, end: _End
) -> AsyncIterator[bytes]:
    held = b""  # it may be the start of an id that the next piece ends
    async for content in contents:
        whole = renaming.in_bytes(held + content)
        unsure = _PART_OF_AN_ID.search(whole, max(0, len(whole) - 200))
        cut = unsure.start() if unsure else len(whole)
        held = whole[cut:]
        yield end.after(whole[:cut])
    yield end.after(held)
