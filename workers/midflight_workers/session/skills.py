"""Notices an edited skill folder, which sends no notice of its own."""

import asyncio
import os
from contextlib import suppress

from midflight.types import Config


async def skills_signature(config: Config) -> int | None:
    folders = config.get("skills")
    return await asyncio.to_thread(_signature, folders) if folders else None


def _signature(folders: list[str]) -> int:
    files = set()
    for folder in folders:
        for parent, subfolders, names in os.walk(folder):
            # Running a skill's scripts, or a `git status`, is no edit.
            subfolders[:] = set(subfolders) - {"__pycache__", ".git"}
            for name in names:
                with suppress(OSError):
                    stat = os.stat(os.path.join(parent, name))
                    files.add((parent, name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hash(frozenset(files))
