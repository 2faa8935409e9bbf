"""Files that were put in a checkout, and that no checkpoint holds.

A checkpoint leaves out what Git ignores, and none is taken while a turn runs. Such a file is
stored as it was put, and put back when the checkout is rebuilt.
"""

import logging

from midflight_shared.errors import Refusal
from midflight_shared.node import Node
from midflight_shared.sessions.checkouts import checkout_of
from midflight_shared.sessions.large_values import LargeValues
from midflight_shared.store.tables.repositories import CHECKPOINT_PIECES
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.execution.site import Site
from midflight_workers.execution.threads import off_loop
from midflight_workers.execution.workspace_files import WorkspaceFiles

log = logging.getLogger(__name__)

# A name is `upload/UNTIL/PATH`. UNTIL is this, or the checkout's `checked_event_id` at the time:
# once that has moved on, a checkpoint has the file.
_ALWAYS = "always"
_START = b"\n"  # so that an empty file is stored too
_NOT_IGNORED = 1


class Uploads:
    def __init__(self, node: Node, session: SessionRow, site: Site) -> None:
        self._node = node
        self._session_id = session.id
        self._site = site
        self._values = LargeValues(node, session, CHECKPOINT_PIECES)

    async def keep(self, path: str, content: bytes) -> None:
        """Call it once the file is written, and `Workspace.save` has had its chance."""
        checked, pending = await self._node.read(lambda tx: (self._checked(tx), self._pending(tx)))
        until = _ALWAYS if await self._is_ignored(path) else checked
        kept = f"upload/{until}/{path}" if until == _ALWAYS or pending else None
        if kept:
            await self._values.write(kept, _START + content)
        for name, old_until, old_path in await self._stored():
            if name != kept and (old_path == path or old_until not in (_ALWAYS, checked)):
                await self._values.remove(name, await self._values.pieces(name))

    async def put_back(self) -> bool:
        """Into a checkout that has just been built. Whether there were any."""
        checked = await self._node.read(self._checked)
        due = [(n, path) for n, until, path in await self._stored() if until in (_ALWAYS, checked)]
        files = WorkspaceFiles(self._site, self._node.settings)
        for name, path in due:
            content = b"".join([piece async for piece in self._values.read(name)])
            try:
                await off_loop(files.put, path, content.removeprefix(_START))
            except Refusal as refusal:  # the program has since put something else in its place
                log.warning("An uploaded file was not put back: %s", refusal.code)
        return bool(due)

    async def _stored(self) -> list[tuple[str, str, str]]:
        names = [name for name in await self._values.names() if name.startswith("upload/")]
        return [(name, name.split("/")[1], name.split("/", 2)[2]) for name in names]

    def _checked(self, tx: Tx) -> str:
        row = checkout_of(tx, self._session_id)
        return str(row.checked_event_id if row else 0)

    def _pending(self, tx: Tx) -> bool:
        """Whether the checkout may hold more than its last checkpoint."""
        session, row = tx.session(self._session_id), checkout_of(tx, self._session_id)
        return bool((session and session.running_turn) or (row and row.unsaved))

    async def _is_ignored(self, path: str) -> bool:
        check = ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", f"./{path}"]
        done = await self._site.run(check, seconds=self._node.settings.git_timeout_seconds)
        return done.exit.status != _NOT_IGNORED
