"""A thread's history: one file under `sessions` in the Codex home."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Launch


class History:
    def __init__(self, launch: Launch, env: Mapping[str, str]) -> None:
        home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
        self._home = launch.site.files.locate(launch.site.workspace / home)
        self._files = launch.site.files
        self.folder = self._files.locate(self._home, "sessions")
        self.name: str | None = launch.state.get("file")  # relative to `folder`

    def locate(self, path: str | None) -> None:
        """Note where Codex says that the file is."""
        folder = self._home / "sessions"  # as Codex spells it, which may be a link
        inside = path and Path(path).is_relative_to(folder)
        self.name = os.path.relpath(path, folder) if path and inside else None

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

    def rewrite(self, edit: Callable[[bytes], bytes]) -> None:
        """Pass each line through `edit`. The file is replaced, so that its saved copy is too."""
        if not (file := self.file()):
            return
        before = self._files.read(file)
        after = b"\n".join(map(edit, before.split(b"\n")))
        if after != before:
            self._files.write(file, after)
