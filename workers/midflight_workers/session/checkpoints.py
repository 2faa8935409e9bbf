"""Moving checkpoints between a checkout and SQL."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from midflight.types.events import WorkspaceSaved
from midflight_shared.node import Node
from midflight_shared.sessions.checkpoints import (
    checkpoints_of,
    diff_name,
    pack_name,
    whole_diff_name,
)
from midflight_shared.sessions.large_values import PIECE_BYTES, LargeValues
from midflight_shared.store.tables.repositories import CHECKPOINT_PIECES
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.execution.checkout.checkout import Checkout
from midflight_workers.execution.files import Files
from midflight_workers.execution.threads import off_loop
from midflight_workers.session.checkout_records import Saved, State

_MOST_COMPLAINTS = 5


class Checkpoints:
    """Pieces go in first. They count once a row that names them is committed."""

    def __init__(self, node: Node, session: SessionRow, files: Files) -> None:
        self._node = node
        self._session_id = session.id
        self._files = files
        self._values = LargeValues(node, session, CHECKPOINT_PIECES)

    async def take(self, checkout: Checkout, state: State, turn_id: str | None) -> Saved:
        number, since = state.next_number, state.snapshot
        if turn_id and state.last and state.last.turn_id == turn_id:
            # A turn that falls back to another process has two, and one diff.
            since = await self._node.read(partial(self._snapshot_before, turn_id=turn_id))
        async with checkout.exchange() as out:
            snapshot, complaints = await checkout.snapshot(out, state.snapshot, since)
            left_out = "; ".join(complaints[:_MOST_COMPLAINTS])[:2000]
            unsaved = f"Some files are left out: {left_out}" if complaints else None
            if snapshot is None:
                return Saved(number, turn_id, unsaved=unsaved)
            await self._values.write(pack_name(number), self._pieces_of(snapshot.pack))
        changes = snapshot.changes
        await self._values.write(diff_name(number), changes.diff.model_dump_json().encode())
        counts = WorkspaceSaved(files=changes.files, added=changes.added, removed=changes.removed)
        return Saved(number, turn_id, snapshot.commit, counts, unsaved)

    async def fetch_packs(self, out: Path) -> None:
        """Raises `InvalidTag` for a damaged one."""
        for checkpoint in await self._node.read(lambda tx: checkpoints_of(tx, self._session_id)):
            if checkpoint.snapshot:
                with ExitStack() as stack:
                    draft = self._files.replace(out / f"{checkpoint.number:09}.pack")
                    file = await off_loop(partial(stack.enter_context, draft))
                    async for content in self._values.read(pack_name(checkpoint.number)):
                        await off_loop(file.write, content)
                    await off_loop(stack.close)

    async def store_whole_diff(self, checkout: Checkout, snapshot: str, number: int) -> None:
        async with checkout.exchange() as out:
            changes = await checkout.changes_since_base(out, snapshot)
        await self._values.write(whole_diff_name(number), changes.diff.model_dump_json().encode())

    async def remove_whole_diff(self, number: int) -> None:
        await self._values.write(whole_diff_name(number), b"")

    def _snapshot_before(self, tx: Tx, turn_id: str) -> str | None:
        stored = [one for one in checkpoints_of(tx, self._session_id) if one.snapshot]
        return next((one.snapshot for one in reversed(stored) if one.turn_id != turn_id), None)

    async def _pieces_of(self, path: Path) -> AsyncIterator[bytes]:
        with await off_loop(self._files.open, path) as file:
            while content := await off_loop(file.read, PIECE_BYTES):
                yield content
