"""A site whose processes each run in a sandbox."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from socket import socket

from sqlalchemy import make_url

from midflight_shared.settings import Settings
from midflight_workers.errors import ProviderError
from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files
from midflight_workers.execution.gateway.server import PROXY_VARIABLES, Gateway
from midflight_workers.execution.process import Process
from midflight_workers.execution.sandbox.bubblewrap import Bubblewrap, user_name
from midflight_workers.execution.sandbox.installations import Installations
from midflight_workers.execution.sandbox.view import PYTHON, FilesInView, View, system_paths
from midflight_workers.execution.site import CERTIFICATE_VARIABLES, Site
from midflight_workers.execution.threads import off_loop
from midflight_workers.execution.variables import is_credential


class SandboxedSite(Site):
    """Making one blocks. `outside` is the site that the program would have had without it."""

    gateway: Gateway

    def __init__(self, outside: Site, settings: Settings, home: Path, *, own: bool) -> None:
        """`own` says that the workspace is in the session's own folder."""
        account = _account(outside, own)
        super().__init__(account, outside.workspace, outside.scratch, outside.guard)
        private = server_files(settings)
        for path in private:
            if path.is_relative_to(self.workspace):
                detail = f"{self.workspace} holds the server's own {path}, so no sandbox may"
                raise ProviderError(f"workspace: {detail} show it", "workspace_refused")
        self.outside = outside
        self.home = self.sandbox_home = home
        self.gateway = Gateway()
        self._view = View(
            writable=(self.workspace, home, self.scratch),
            private=(*private, *settings.workspace_roots),
        )
        self.files = FilesInView(account, self._view)
        self._bubblewrap = Bubblewrap(self._view, account, home, self.workspace)
        home.parent.mkdir(mode=0o711, exist_ok=True)
        home.mkdir(mode=0o700, exist_ok=True)
        for folder in (home, self.scratch):
            self.files.hand_over(folder)
        for path in system_paths():
            self._view.show(path)

    def open_workspace(self, *, create: bool, own: Path | None = None) -> None:
        self._make_workspace(create)
        account, files = self.account, Files(self.account)
        if own and self.workspace.is_relative_to(own):
            files.hand_over(own)
        elif account and self.outside.runs_as_root:
            # Without a sandbox the program was root, and could write all of this.
            files.change_owner(self.workspace, 0, account.uid, account.gid)

    def show(self, path: Path) -> None:
        self._view.show(path)
        self._view.show(path.resolve())

    def show_program(self, command: Sequence[str], search_path: str | None = None) -> None:
        for path in Installations(search_path).of_command(command):
            self._view.show(path)

    def show_skill(self, folder: Path) -> None:
        """What a config names, unlike a provider's own files, may lie in another's workspace."""
        if self._view.is_private(folder):
            self._view.show(folder, changeable=True)
        else:
            self.show(folder)

    def show_mcp_server(self, command: Sequence[str], search_path: str | None) -> None:
        for path in Installations(search_path, self._view.is_private).of_command(command):
            self._view.show(path, changeable=self._view.is_private(path))

    def shows(self, path: Path) -> bool:
        return self._view.access(path) != "hidden"

    def environment(self, inherit: Iterable[str], login: Iterable[str]) -> dict[str, str]:
        """None of the worker's credentials, and nothing that leads to its login."""
        inherited = self.outside.environment(inherit, login=())
        kept = {name: text for name, text in inherited.items() if not is_credential(name, text)}
        # Last, so that there is a `python` even where the worker's PATH leads out of sight.
        path = os.pathsep.join((kept.get("PATH", os.defpath), os.path.dirname(PYTHON)))
        return {**kept, "PATH": path, **self.fixed_variables}

    @property
    def fixed_variables(self) -> dict[str, str]:
        """Those that can have no other value inside."""
        user = user_name(self.account.uid if self.account else os.geteuid())
        place = {"HOME": str(self.home), "TMPDIR": "/tmp", "USER": user, "LOGNAME": user}
        return {**place, **PROXY_VARIABLES}

    async def close(self) -> None:
        await super().close()
        await self.gateway.close()

    async def _launch(self, argv: Sequence[str], env: Mapping[str, str]) -> Process:
        popen, listener = await off_loop(self._enter, argv, {**env, **self.fixed_variables})
        process = self._adopt(popen, env)
        self.gateway.serve(listener, until=process.gone)
        return process

    def _enter(
        self, argv: Sequence[str], env: Mapping[str, str]
    ) -> tuple[subprocess.Popen[bytes], socket]:
        for name in env.keys() & CERTIFICATE_VARIABLES:
            if os.path.isabs(env[name]):
                self.show(Path(env[name]))
        return self._bubblewrap.start(argv, env)


def _account(outside: Site, own: bool) -> Account | None:
    """Never root: the provider's `user`, else the owner of a given workspace, else `nobody`."""
    if not outside.runs_as_root:
        return outside.account
    if not own and outside.workspace.is_dir() and (found := outside.workspace.stat()).st_uid:
        return Account(user_name(found.st_uid), found.st_uid, found.st_gid, home="/")
    return Account.named("nobody")


def server_files(settings: Settings) -> list[Path]:
    files = [settings.data_dir, *filter(None, [settings.config])]
    url = make_url(settings.sql_url)
    if url.get_backend_name() == "sqlite" and url.database:
        database = os.path.realpath(url.database)
        files += [Path(database + suffix) for suffix in ("", "-wal", "-shm")]
    return files
