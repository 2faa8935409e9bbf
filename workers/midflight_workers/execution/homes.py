"""The homes of sandboxed sessions: a folder each on this worker, named by the session's id."""

import logging
from pathlib import Path

from sqlalchemy import select

from midflight_shared.node import Node
from midflight_shared.settings import Settings
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx
from midflight_workers.execution.files import Files
from midflight_workers.execution.removal import remove
from midflight_workers.execution.threads import off_loop

log = logging.getLogger(__name__)

_AT_A_TIME = 500


def homes_root(settings: Settings) -> Path:
    return settings.data_dir / "homes"


async def remove_unused_homes(node: Node) -> None:
    """Those of sessions that are closed, or gone."""
    root = homes_root(node.settings)
    names = await off_loop(lambda: [home.name for home in root.glob("*")])
    for start in range(0, len(names), _AT_A_TIME):
        for name in await _unused(node, names[start : start + _AT_A_TIME]):
            try:
                await off_loop(remove, Files(None), root / name)
            except OSError as error:
                log.warning("Could not remove the home of %s: %r", name, error)


async def _unused(node: Node, names: list[str]) -> set[str]:
    in_use = SESSIONS.c.closed_at.is_(None) | SESSIONS.c.worker_id.is_not(None)
    query = select(SESSIONS.c.id).where(SESSIONS.c.id.in_(names), in_use)

    def read(tx: Tx) -> set[str]:
        return set(names).difference(tx.connection.scalars(query))

    return await node.read(read)
