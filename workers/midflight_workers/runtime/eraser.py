"""Removes purged sessions from this worker's disk, and the empty folders of closed ones.

A file on the disk says how far through the erasures it has got, so a worker that was down
catches up when it starts, whatever its name is by then.
"""

import asyncio
import logging
import os
import socket
import sqlite3
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

from sqlalchemy import select, tuple_

from midflight_shared.bus.results import Result
from midflight_shared.ids import SESSION_ID
from midflight_shared.node import Node
from midflight_shared.sessions.deletion import empty_sqlite_log, lenders, out_of_use
from midflight_shared.sessions.errands import LONGEST_SECONDS
from midflight_shared.store.tables.erasures import ERASURES, ErasureRow, Trace
from midflight_shared.store.unit import Tx
from midflight_workers.errors import ProviderError
from midflight_workers.execution.files import Files
from midflight_workers.execution.homes import homes_root
from midflight_workers.execution.launcher import Launcher
from midflight_workers.execution.removal import remove
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.traces import Traces

log = logging.getLogger(__name__)

_AT_A_TIME = 500
# An erasure is repeated for this long: a process or an errand may still have been writing.
_SETTLING_SECONDS = LONGEST_SECONDS
_TROUBLE = (OSError, sqlite3.Error, ProviderError)
_ORDER = (ERASURES.c.created_at, ERASURES.c.session_id)


class Eraser:
    def __init__(self, node: Node, launcher: Launcher) -> None:
        self._node = node
        self._launcher = launcher
        # By host, since hosts that share a data folder still have homes of their own.
        self._progress = node.settings.data_dir / f"erased-on-{socket.gethostname()}"
        self._one_at_a_time = asyncio.Lock()

    async def erase(self, session_id: str) -> Result:
        """The `erase` job."""
        query = select(ERASURES).where(ERASURES.c.session_id == session_id)
        if await self._erase(await self._node.read(lambda tx: tx.all(ErasureRow, query))):
            return {}
        return {"error": "some files could not be erased", "code": "erase_failed"}

    async def catch_up(self) -> None:
        settled = await self._node.read(lambda tx: tx.now) - _SETTLING_SECONDS
        after, done = (await off_loop(self._read_progress), ""), []
        while erasures := await self._node.read(partial(_next_erasures, after=after)):
            done.append(await self._erase(erasures))
            after = (erasures[-1].created_at, erasures[-1].session_id)
        if done:
            done.append(await asyncio.to_thread(empty_sqlite_log, self._node))
            if all(done):
                await off_loop(self._progress.write_text, repr(settled))

    async def remove_empty_folders(self) -> None:
        root = self._node.settings.workspace_roots[0]
        empty = await off_loop(_empty_own_folders, root)
        for start in range(0, len(empty), _AT_A_TIME):
            for name in await self._node.read(partial(_unused, ids=empty[start:][:_AT_A_TIME])):
                with suppress(OSError):
                    await off_loop(os.rmdir, root / name)

    def _read_progress(self) -> float:
        with suppress(FileNotFoundError, ValueError):
            return float(self._progress.read_text())
        return 0

    async def _erase(self, erasures: list[ErasureRow]) -> bool:
        """Whether all of it went. One part that fails does not keep the others."""
        named = await self._node.read(lenders)
        own = {e.session_id: e.own_folder for e in erasures if e.session_id not in named}
        own_folders = {id_: folder for id_, folder in own.items() if folder}
        folders = [
            *map(Path, own_folders.values()),
            *(self._node.settings.workspace_roots[0] / id_ for id_ in own_folders),  # a checkout
            *(homes_root(self._node.settings) / erasure.session_id for erasure in erasures),
        ]
        parts = [
            partial(self._erase_traces, alike, list(own_folders)) for alike in _alike(erasures)
        ]
        parts += [partial(off_loop, _remove_folder, folder) for folder in dict.fromkeys(folders)]
        whole = True
        async with self._one_at_a_time:
            for part in parts:
                try:
                    await part()
                except _TROUBLE as error:
                    log.error("A purged session's files remain, until the next try: %s", error)
                    whole = False
        return whole

    async def _erase_traces(self, alike: list[Trace], sessions: list[str]) -> None:
        first = alike[0]
        if definition := self._node.settings.providers.get(first["provider"]):
            site = await self._launcher.site_for(first["provider"])
            site.workspace = Path(first["workspace"])
            ids = [id_ for trace in alike for id_ in trace["conversations"]]
            traces = Traces(site, {**definition.env, **first["env"]}, ids, sessions)
            try:
                await off_loop(traces.erase, definition.kind)
            finally:
                await site.close()


def _next_erasures(tx: Tx, after: tuple[float, str]) -> list[ErasureRow]:
    later = select(ERASURES).where(tuple_(*_ORDER) > after)
    return tx.all(ErasureRow, later.order_by(*_ORDER).limit(_AT_A_TIME))


def _alike(erasures: list[ErasureRow]) -> list[list[Trace]]:
    """In groups that share a home, so that each home is searched once."""
    groups: dict[object, list[Trace]] = defaultdict(list)
    for erasure in erasures:
        for trace in erasure.traces:
            # A home may be given relative to the workspace, and an own folder goes whole anyway.
            named = None if erasure.session_id in trace["workspace"] else trace["workspace"]
            groups[trace["provider"], named, *trace["env"].items()].append(trace)
    return list(groups.values())


def _remove_folder(folder: Path) -> None:
    remove(Files(None), folder.parent.resolve() / folder.name)


def _empty_own_folders(root: Path) -> list[str]:
    def is_empty(folder: Path) -> bool:
        with suppress(OSError), os.scandir(folder) as entries:
            return next(entries, None) is None
        return False

    return [f.name for f in root.glob("ses_*") if SESSION_ID.fullmatch(f.name) and is_empty(f)]


def _unused(tx: Tx, ids: list[str]) -> set[str]:
    unused = out_of_use(tx, ids)
    return unused and unused - lenders(tx)
