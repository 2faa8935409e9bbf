"""The `errand` job: work on a session's workspace. A new kind is one entry in `_KINDS`."""

from collections.abc import Awaitable, Callable

from midflight_shared.bus.results import Result
from midflight_shared.cluster.parcels import Contents, Parcel
from midflight_shared.errors import DatabaseUnavailable, Refusal
from midflight_shared.node import Node
from midflight_shared.sessions.errands import MOVED, refused
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.errors import ProviderError
from midflight_workers.execution.launcher import Launcher
from midflight_workers.runtime.writer import Writer
from midflight_workers.session.files import get_file, put_file
from midflight_workers.session.workspace import Workspace
from midflight_workers.session.writes import NotOwner, WriteQueue

# Each takes the workspace, and the errand's arguments by name.
_KINDS: dict[str, Callable[..., Awaitable[Contents]]] = {
    "get_file": get_file,
    "put_file": put_file,
    "diff": Workspace.store_whole_diff,
    "publish": Workspace.publish,
}


class Errands:
    def __init__(self, node: Node, launcher: Launcher, writer: Writer) -> None:
        self._node = node
        self._launcher = launcher
        self._writer = writer

    async def run(self, session_id: str, epoch: int, request: str, answer: str) -> Result:
        node = self._node
        try:
            session = await node.read(lambda tx: tx.session(session_id))
            if session is None or session.epoch != epoch:
                raise NotOwner
            arguments = await Parcel(node, session_id, request).receive()
            contents = await self._do(session, arguments.pop("kind"), arguments)
        except NotOwner:
            return {"error": "the session has moved", "code": MOVED}
        except DatabaseUnavailable:
            raise
        except Refusal as refusal:
            contents = refused(refusal)
        except ProviderError as error:
            contents = refused(Refusal(502, error.reason, str(error)))
        await Parcel(node, session_id, answer).send(contents)
        return {}

    async def _do(self, session: SessionRow, kind: str, arguments: Contents) -> Contents:
        if kind not in _KINDS:
            raise Refusal(502, "worker_error", f"Worker {session.worker_name} is too old for this.")
        writes = WriteQueue(self._writer.schedule, session.id)
        writes.epoch = session.epoch
        site = await self._launcher.site_for(session.provider, _as_confined(session))
        try:
            workspace = Workspace(self._node, writes, session, site)
            await workspace.open()
            return await _KINDS[kind](workspace, **arguments)
        finally:
            await site.close()


def _as_confined(session: SessionRow) -> SessionRow:
    """A turn keeps a sandbox that is turned off under it, so its workspace must stay in one."""
    if session.running_turn and session.observed and session.observed["config"].get("sandbox"):
        return copy_of(session, config={**session.config, "sandbox": True})
    return session
