"""A thread's history: one file under `sessions` in the Codex home."""

import os
from collections.abc import Mapping
from pathlib import Path

from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Launch


class History:
    """Making one blocks, as does every call that reaches a file."""

    def __init__(self, launch: Launch, env: Mapping[str, str]) -> None:
        home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
        self._home = launch.site.files.locate(launch.site.workspace / home)
        self._files = launch.site.files
        self.folder = self._files.locate(self._home, "sessions")
        self.name: str | None = launch.state.get("file")  # relative to `folder`

    def name_of(self, path: str | None) -> str | None:
        """The name in `folder` of a file that Codex names."""
        folder = self._home / "sessions"  # as Codex spells it, which may be a link
        return os.path.relpath(path, folder) if path and Path(path).is_relative_to(folder) else None

    def file(self) -> Path | None:
        """None if it is missing, or is a link: the worker may read more than the agent can."""
        if not self.name:
            return None
        path = self.folder / self.name
        return path if self._files.is_file(path) else None

    def make_home(self) -> None:
        try:
            self._files.make_folder(self._home)
        except OSError as error:
            raise ProviderError(f"cannot make the Codex home: {error}") from error

    def lines(self) -> list[bytes]:
        return self._files.read(file).split(b"\n") if (file := self.file()) else []

    def replace_lines(self, edits: Mapping[int, bytes]) -> None:
        """Not while a process holds the thread. The file is replaced, and so is its saved copy."""
        if edits and (file := self.file()):
            # Codex indexes the file by offset, so each line keeps its length.
            lines = (edits.get(n, line).ljust(len(line)) for n, line in enumerate(self.lines()))
            self._files.write(file, b"\n".join(lines))
