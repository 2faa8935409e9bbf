"""A thread's history: one file under `sessions` in the Codex home."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

from midflight_workers.providers.base import Launch, ProviderError


class History:
    def __init__(self, launch: Launch, env: Mapping[str, str]) -> None:
        home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
        self._home = (launch.workspace / home).resolve()
        self._launch = launch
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

    def make_home(self) -> None:
        try:
            if not self._home.exists():
                self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._launch.hand_over(self._home)
        except OSError as error:
            raise ProviderError(f"cannot make the Codex home: {error}") from error

    def rewrite(self, edit: Callable[[bytes], bytes]) -> None:
        """Pass each line through `edit`. The file is replaced, so that its saved copy is too."""
        if not (file := self.file()):
            return
        before = file.read_bytes()
        after = b"\n".join(map(edit, before.split(b"\n")))
        if after != before:
            with NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(after)
            self._launch.hand_over(Path(draft.name))
            os.replace(draft.name, file)
