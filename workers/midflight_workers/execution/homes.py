"""The homes of sandboxed sessions: a folder each on this worker, named by the session's id."""

import logging
from functools import partial
from pathlib import Path

from midflight_shared.node import Node
from midflight_shared.sessions.deletion import out_of_use
from midflight_shared.settings import Settings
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
        for name in await node.read(partial(out_of_use, ids=names[start : start + _AT_A_TIME])):
            try:
                await off_loop(remove, Files(None), root / name)
            except OSError as error:
                log.warning("Could not remove the home of %s: %r", name, error)
