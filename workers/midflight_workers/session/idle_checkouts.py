"""Keeping the disk bounded: a checkout that SQL can rebuild is removed once it has been idle."""

import logging
import shutil
from functools import partial

from sqlalchemy import or_, select

from midflight_shared.node import Node
from midflight_shared.sessions.checkouts import checkout_of, unchecked_turn
from midflight_shared.store.tables.repositories import CHECKOUTS, REPOSITORIES
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx
from midflight_workers.execution.checkout import folders
from midflight_workers.execution.checkout.mirror import mirrors_root
from midflight_workers.execution.sites import checkout_folder
from midflight_workers.execution.threads import off_loop
from midflight_workers.session.workspace import is_in_use

log = logging.getLogger(__name__)

_AT_A_TIME = 500


async def remove_idle_checkouts(node: Node) -> None:
    """Also those of sessions that were erased, and the mirrors of deleted repositories."""
    settings = node.settings
    ids = await off_loop(folders.noted, settings)
    for start in range(0, len(ids), _AT_A_TIME):
        for session_id in await node.read(partial(_idle, ids=ids[start : start + _AT_A_TIME])):
            await _remove(node, session_id)
    if mirrors := await off_loop(lambda: list(mirrors_root(settings).glob("*"))):
        registered = select(REPOSITORIES.c.name)
        names = await node.read(lambda tx: set(tx.connection.scalars(registered)))
        for mirror in mirrors:
            if mirror.name not in names:
                await off_loop(shutil.rmtree, mirror, True)


def _idle(tx: Tx, ids: list[str]) -> set[str]:
    recent = CHECKOUTS.c.used_at > tx.now - tx.settings.checkout_ttl_seconds
    active = (
        select(CHECKOUTS.c.session_id)
        .join(SESSIONS, SESSIONS.c.id == CHECKOUTS.c.session_id)
        .where(SESSIONS.c.id.in_(ids), or_(recent, SESSIONS.c.worker_id.is_not(None)))
    )
    return set(ids).difference(tx.connection.scalars(active))


async def _remove(node: Node, session_id: str) -> None:
    folder = checkout_folder(node.settings, session_id)
    identity = await off_loop(folders.identity, folder)
    stamp = await off_loop(folders.read_stamp, folder)
    retire = partial(_retire, id_=session_id, stamp=stamp)
    # The read spares the lock of a checkout that is kept, which is looked at in every sweep.
    if not await is_in_use(session_id) and await node.read(retire) and await node.write(retire):
        try:
            await off_loop(folders.remove, node.settings, folder, identity)
        except OSError as error:
            log.warning("Could not remove the checkout of %s: %r", session_id, error)


def _retire(tx: Tx, id_: str, stamp: str | None) -> bool:
    """Whether it may go. Whoever next needs a checkout then builds a new one."""
    tx.session(id_)
    if not _idle(tx, [id_]):
        return False
    row = checkout_of(tx, id_)
    # One with no stamp may be the current one, whose program has removed `.git`.
    if row and row.stamp and stamp in (row.stamp, None):
        if row.unsaved or unchecked_turn(tx, row):
            return False
        if stamp:
            row.stamp = None
    return True
