"""A site is where a provider's program runs: its folders, its user and its environment.

`prepare_site` makes one, and whoever asked for it closes it. In between, a provider spawns its
program there, and the worker may run short commands beside it.
"""

import asyncio
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ProviderError, ProviderExited
from midflight_workers.execution.account import Account
from midflight_workers.execution.files import Files
from midflight_workers.execution.process import Exit, Guard, Process
from midflight_workers.execution.threads import off_loop
from midflight_workers.execution.tree import MARK_VARIABLE, Tree, mark_prefix

__all__ = ["Finished", "Guard", "Site"]

CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_ALWAYS_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *CERTIFICATE_VARIABLES,
)


@dataclass(frozen=True)
class Finished:
    """What a short command did."""

    exit: Exit
    output: bytes
    truncated: bool  # it wrote more than was allowed, and was ended for that


class Site:
    def __init__(
        self, account: Account | None, workspace: Path, scratch: Path, guard: Guard
    ) -> None:
        self.workspace = workspace
        self.scratch = scratch  # an empty private folder, removed at the close
        self.files = Files(account)
        self.guard = guard
        self.account = account
        self.sandbox_home: Path | None = None  # the session's, even if this site is no sandbox
        # MCP server → the fields that differ, for one that the program reaches by a gateway.
        self.mcp_routes: dict[str, dict[str, Any]] = {}
        self._processes: set[Process] = set()
        self._spawns: set[asyncio.Task[Process]] = set()
        self._closed = False

    @classmethod
    def prepare(
        cls,
        definition: ProviderDefinition,
        workspace: Path | None,
        scratch_root: Path,
        guard: Guard,
    ) -> Self:
        """Blocks. Without a `workspace`, as for a probe, the scratch folder serves as one."""
        account = Account.named(definition.user) if definition.user else None
        scratch_root.mkdir(mode=0o711, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f"{guard.tag}-", dir=scratch_root)).resolve()
        site = cls(account, workspace or scratch, scratch, guard)
        site.files.hand_over(scratch)
        return site

    @property
    def runs_as_root(self) -> bool:
        return (self.account.uid if self.account else os.geteuid()) == 0

    def open_workspace(self, *, create: bool, own: Path | None = None) -> None:
        """Blocks. `own` is the session's own folder, which belongs to whoever its program is."""
        self._make_workspace(create)
        if own and self.workspace.is_relative_to(own):
            self.files.hand_over(own)

    def show(self, path: Path) -> None:
        """Let later processes read a folder, even in a sandbox. Blocks."""

    def _make_workspace(self, create: bool) -> None:
        folder = self.workspace
        if folder.resolve() != folder:
            detail = f"{folder} has become a link, and may lead out of the workspace roots"
            raise ProviderError(f"workspace: {detail}", "workspace_refused")
        if not folder.is_dir():
            if not create:
                detail = f"workspace: {folder} is not a folder here"
                raise ProviderError(detail, "workspace_refused")
            folder.mkdir(parents=True, exist_ok=True)
            self.files.hand_over(folder)

    def environment(self, inherit: Iterable[str], login: Iterable[str]) -> dict[str, str]:
        """The worker's variables that the program may know. Names may hold a `*`.

        `login` names those that lead to the worker's own login, which no other user is given.
        """
        account = self.account
        patterns = (*_ALWAYS_INHERITED, *inherit, *(() if account else login))
        env = {
            name: value
            for name, value in os.environ.items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
        }
        if account:
            env.update(HOME=account.home, USER=account.name, LOGNAME=account.name)
        return env

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str]) -> Process:
        """Start a process in the workspace. It ends with the site, at the latest."""
        spawning = asyncio.create_task(self._spawn(argv, env))
        self._spawns.add(spawning)
        spawning.add_done_callback(self._spawns.discard)
        try:
            process = await asyncio.shield(spawning)
        except asyncio.CancelledError:
            spawning.add_done_callback(_end_unwanted)
            raise
        if self._closed:
            await process.end(force=True)
            raise ProviderExited("the provider was closed")
        return process

    async def run(
        self,
        argv: Sequence[str],
        *,
        seconds: float,
        stdin: bytes = b"",
        env: Mapping[str, str] = {},
        max_bytes: int = 1024 * 1024,
    ) -> Finished:
        """Run a short command as the program would, and end all that it started.

        Raises `TimeoutError` after `seconds`. Pass large data as files in `scratch`.
        """
        output = bytearray()
        ended: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()

        def collect(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > max_bytes:
                process.output.close()
                process.begin_ending(force=True)

        async with asyncio.timeout(seconds) as deadline:
            process = await self.spawn(argv, {**self.environment((), ()), **env})
        try:
            process.listen(collect, ended.set_result)
            process.input.write(stdin)
            process.input.finish()
            async with asyncio.timeout_at(deadline.when()):
                how = await asyncio.shield(ended)
        finally:
            await process.end(force=True)
        return Finished(how, bytes(output[:max_bytes]), truncated=len(output) > max_bytes)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(process.end(force=True) for process in self._processes))
        await off_loop(shutil.rmtree, self.scratch, True)

    async def _spawn(self, argv: Sequence[str], env: Mapping[str, str]) -> Process:
        mark = mark_prefix(self.guard.tag) + secrets.token_hex(8)
        try:
            return await self._launch(argv, {**env, MARK_VARIABLE: mark})
        except (OSError, ValueError) as error:
            as_user = f" as user {self.account.name}" if self.account else ""
            raise ProviderError(f"cannot run {argv[0]}{as_user}: {error}") from error

    async def _launch(self, argv: Sequence[str], env: Mapping[str, str]) -> Process:
        return self._adopt(await off_loop(self._start, argv, env), env)

    def _adopt(self, popen: subprocess.Popen[bytes], env: Mapping[str, str]) -> Process:
        process = Process(popen, Tree(env[MARK_VARIABLE], [popen.pid]), self.guard)
        self._processes = {process, *(old for old in self._processes if not old.gone.is_set())}
        return process

    def _start(self, argv: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        # A stalled volume must stop this thread, and not the new process: until that has entered
        # the workspace, it holds a copy of every descriptor that the worker has.
        with self.files.folder(self.workspace):
            as_user = self.account.popen_options() if self.account else {}
            return piped(argv, env, cwd=self.workspace, **as_user)


def piped(argv: Sequence[str], env: Mapping[str, str], **options: Any) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen(
        argv,
        bufsize=0,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=env,
        start_new_session=True,
        **options,
    )


def _end_unwanted(spawning: asyncio.Task[Process]) -> None:
    if not spawning.cancelled() and not spawning.exception():
        spawning.result().begin_ending(force=True)
