"""A thread's history: one append-only file under `sessions` in the Codex home."""

import os
from collections.abc import Mapping
from pathlib import Path

from midflight_workers.providers.base import Launch, ProviderError
from midflight_workers.providers.process.environment import account


class History:
    def __init__(self, launch: Launch, env: Mapping[str, str]) -> None:
        home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
        self._home = (launch.workspace / home).resolve()
        self._user = launch.definition.user
        self.folder = self._home / "sessions"
        self.name: str | None = launch.state.get("file")  # relative to `folder`

    def locate(self, path: str | None) -> None:
        """Note where Codex says that the file is."""
        inside = path and Path(path).is_relative_to(self.folder)
        self.name = os.path.relpath(path, self.folder) if path and inside else None

    def file(self) -> Path | None:
        """None if it is missing, or is a link: the worker may read more than the agent can."""
        if not self.name:
            return None
        path = self.folder.resolve() / self.name
        return path if path.is_file() and path.resolve() == path else None

    def prepare(self) -> None:
        """Make the home, and give the provider's user what the worker restored into it."""
        try:
            restored = self.file()
            made = restored or not self._home.exists()
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self._user and made):
                return
            user = account(self._user)
            for path in (restored, *restored.parents) if restored else (self._home,):
                if path.is_relative_to(self._home) and path.lstat().st_uid != user.pw_uid:
                    os.lchown(path, user.pw_uid, user.pw_gid)
        except OSError as error:
            raise ProviderError(f"cannot prepare the Codex home: {error}") from error
