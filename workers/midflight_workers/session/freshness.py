"""What a live process has lost or outgrown, though the config is the same.

An edited skill, an upgraded program and a dead MCP server send no notice, so the actor looks for
them before each turn. Each is drift, and a new process mends it.
"""

import asyncio
import os
from contextlib import suppress

from midflight_workers.errors import ProviderError
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.masked import MaskedProvider, ProviderBug

_CHANGED_ON_DISK = {
    "skills": "A skill's files were edited.",
    "version": "The program was replaced on disk.",
}
# What an interpreter runs. Any other argument may be a file that the program itself writes.
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".jar")


class Freshness:
    """Making one blocks. Do it before the process starts, so that no edit is missed."""

    def __init__(self, provider: MaskedProvider, patience: float) -> None:
        self._provider = provider
        self._patience = patience
        self._skill_folders = provider.launch.config.get("skills") or []
        program, *arguments = provider.command()
        scripts = [path for path in arguments if os.path.isabs(path) and path.endswith(_SCRIPTS)]
        self._program_files = [program, *scripts]
        self._at_start = self._signatures()

    async def outdated(self, *, ask_provider: bool) -> dict[str, str]:
        """Key → what has happened to it. A process that cannot be checked is not trusted."""
        try:
            async with asyncio.timeout(self._patience):
                lost = await self._provider.check() if ask_provider else {}
                now = await off_loop(self._signatures)
        except (ProviderError, ProviderBug, OSError) as error:
            why = str(error) or f"no answer within {self._patience:g} s"
            return {"process": f"The process could not be checked: {why}."}
        changed = [key for key, signature in now.items() if signature != self._at_start.get(key)]
        return {**{key: _CHANGED_ON_DISK[key] for key in changed}, **lost}

    def _signatures(self) -> dict[str, int]:
        signatures = {"skills": _skills_signature(self._skill_folders)}
        # While a program is missing, as in the middle of an upgrade, a new process would not start.
        with suppress(OSError):
            stats = map(os.stat, self._program_files)
            signatures["version"] = hash(tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in stats))
        return signatures


def _skills_signature(folders: list[str]) -> int:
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
