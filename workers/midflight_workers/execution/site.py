"""A site is where one process of a provider runs: its folders, its user and its environment.

Whoever prepares one closes it. In between, a provider spawns its program there.
"""

import asyncio
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol, Self

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ProviderError
from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files
from midflight_workers.execution.tree import MARK_VARIABLE, Tree, mark_prefix

_ALWAYS_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)


class Guard(Protocol):
    """Ends process trees if the worker cannot."""

    @property
    def tag(self) -> str:
        """Starts the mark in the environment of every process that this worker spawns."""

    def watch(self, pid: int) -> None: ...

    def forget(self, pid: int) -> None: ...


class Site:
    def __init__(
        self, account: Account | None, workspace: Path, scratch: Path, guard: Guard
    ) -> None:
        self.workspace = workspace
        self.scratch = scratch  # an empty private folder, removed at the close
        self.files = Files(account)
        self.guard = guard
        self._account = account

    @classmethod
    def prepare(
        cls,
        definition: ProviderDefinition,
        workspace: Path | None,
        scratch_root: Path,
        guard: Guard,
    ) -> Self:
        """Without a `workspace`, as for a probe, the scratch folder serves as one."""
        account = Account.named(definition.user) if definition.user else None
        scratch_root.mkdir(mode=0o711, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f"{guard.tag}-", dir=scratch_root)).resolve()
        if account:
            account.take(scratch)
        return cls(account, workspace or scratch, scratch, guard)

    @property
    def runs_as_root(self) -> bool:
        return (self._account.uid if self._account else os.geteuid()) == 0

    def open_workspace(self, *, create: bool) -> None:
        folder = self.workspace
        if folder.resolve() != folder:
            detail = (
                f"workspace: {folder} has become a link, and may lead out of the workspace roots"
            )
            raise ProviderError(detail, "workspace_refused")
        if not folder.is_dir():
            if not create:
                raise ProviderError(
                    f"workspace: {folder} is not a folder here", "workspace_refused"
                )
            folder.mkdir(parents=True, exist_ok=True)
            if self._account:
                self._account.take(folder)

    def environment(self, inherit: Iterable[str], login: Iterable[str]) -> dict[str, str]:
        """The worker's variables that the program may know. Names may hold a `*`.

        `login` names those that lead to the worker's own login, which no other user is given.
        """
        account = self._account
        patterns = (*_ALWAYS_INHERITED, *inherit, *(() if account else login))
        env = {
            name: value
            for name, value in os.environ.items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
        }
        if account:
            env.update(HOME=account.home, USER=account.name, LOGNAME=account.name)
        return env

    def spawn(
        self, argv: Sequence[str], env: Mapping[str, str]
    ) -> tuple[subprocess.Popen[bytes], Tree]:
        mark = mark_prefix(self.guard.tag) + secrets.token_hex(8)
        account = self._account
        try:
            process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.workspace,
                env={**env, MARK_VARIABLE: mark},
                start_new_session=True,
                **(account.popen_options() if account else {}),
            )
        except (OSError, ValueError) as error:
            as_user = f" as user {account.name}" if account else ""
            raise ProviderError(f"cannot run {argv[0]}{as_user}: {error}") from error
        return process, Tree(mark, [process.pid])

    async def close(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self.scratch, ignore_errors=True)
