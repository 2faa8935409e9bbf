"""A session's workspace at one site. With a repository it is a checkout, which SQL can rebuild."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from cryptography.exceptions import InvalidTag

from midflight.types.events import EventData, SessionNotice, WorkspaceLost, WorkspaceProgress
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.rules.masking import Masker
from midflight_shared.rules.secret_references import resolve_secrets
from midflight_shared.sessions.checkouts import require_no_turn
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.repositories import RepositoryRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.errors import ProviderError
from midflight_workers.execution.checkout import folders
from midflight_workers.execution.checkout.checkout import Checkout
from midflight_workers.execution.checkout.mirror import Mirror, mirror_folder
from midflight_workers.execution.checkout.remote import Progress, Remote
from midflight_workers.execution.site import Site
from midflight_workers.execution.sites import scratch_root
from midflight_workers.execution.threads import off_loop
from midflight_workers.session import checkout_records as records
from midflight_workers.session.checkout_records import Saved, State
from midflight_workers.session.checkpoints import Checkpoints
from midflight_workers.session.uploads import Uploads
from midflight_workers.session.writes import WriteQueue

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 1.0
_LEFT_OUT = {
    "submodules": "The repository has submodules. They are left out: their folders are empty.",
    "lfs": "The repository uses Git LFS. Its large files are left out: each is only a pointer.",
}
_TROUBLE = (ProviderError, OSError, DatabaseUnavailable)

_LOCKS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by session
_OPENED: WeakSet["Workspace"] = WeakSet()


async def is_in_use(session_id: str) -> bool:
    """Whether its checkout is open at a site here."""
    return await _is_any_open([each.site for each in _OPENED if each.session.id == session_id])


async def _is_any_open(sites: list[Site]) -> bool:
    """A site's scratch folder goes as it closes."""
    return await off_loop(lambda: any(site.scratch.exists() for site in sites))


class Workspace:
    """A session may have several at once, as for a process and an errand; they take turns.

    Any call may raise `NotOwner`.
    """

    def __init__(self, node: Node, writes: WriteQueue, session: SessionRow, site: Site) -> None:
        self.node = node
        self.session = session
        self.site = site
        self.rewound = False  # whether the conversation has gone back with the files
        self._stamp: str | None = None  # of the checkout, once it is open
        self._writes = writes
        self._checkpoints = Checkpoints(node, session, site.files)
        self._lock = _LOCKS.setdefault(session.id, asyncio.Lock())

    async def open(self) -> None:
        """Make the checkout, unless the session's current one is here. Raises `ProviderError`."""
        if not self.session.repository:
            return
        _OPENED.add(self)
        async with self._state() as state, self._mirror() as (mirror, source):
            await off_loop(folders.note, self.node.settings, self.session.id)
            stamp = await off_loop(folders.read_stamp, self.site.workspace)
            if stamp and stamp == state.row.stamp:
                await self._reuse(state, mirror)
                self._stamp = stamp
            elif not await self._is_open_elsewhere(state.row.stamp):
                self._stamp = await self._build(state, mirror, source.setup)
        if columns := await self._writes.run(records.rewound_conversation):
            self.session, self.rewound = copy_of(self.session, **columns), True

    async def save(self, turn_id: str | None = None) -> None:
        """Store a checkpoint, or say why not. What changes during a turn is saved at its end."""
        if self.session.repository:
            async with self._state() as state:
                if state.running_turn in (None, turn_id):
                    await self._save(state, turn_id)

    async def leave(self) -> None:
        """Store what changed after the last turn, and the diff, so that it needs no worker."""
        if self.session.repository:
            try:
                await self.save()
                await self.store_whole_diff()
            except _TROUBLE as error:
                log.warning("Could not store the session's diff: %r", error)

    async def store_whole_diff(self) -> dict[str, Any]:
        """It is not stored with each checkpoint, since it grows with all that was ever changed."""
        async with self._state() as state:
            last, stored = state.last, state.row.whole_diff
            if last and last.snapshot and last.number not in (1, stored):
                checkout = self._checkout(state)
                await self._checkpoints.store_whole_diff(checkout, last.snapshot, last.number)
                await self._writes.run(partial(records.record_whole_diff, number=last.number))
                if stored:
                    await self._checkpoints.remove_whole_diff(stored)
        return {}

    async def publish(self, branch: str, message: str) -> dict[str, Any]:
        async with self._state() as state, self._checkout(state).exchange() as out:
            require_no_turn(state.running_turn)
            commit, pack = await self._checkout(state).commit(out, message)
            # Before the push, so that a retry on another worker finds this same commit.
            await self._save(state, None)
            async with self._mirror() as (mirror, _):
                with await off_loop(self.site.files.open, pack) as file:
                    await mirror.push(file, commit, branch)
        return {"branch": branch, "commit": commit}

    async def _is_open_elsewhere(self, stamp: str | None) -> bool:
        """Its program may have removed `.git`. A rebuild would take its files from under it."""
        sites = [other.site for other in _OPENED if stamp and other._stamp == stamp]
        return await _is_any_open(sites)

    async def _reuse(self, state: State, mirror: Mirror) -> None:
        await self._require_base(state, mirror)
        await self._checkout(state).borrow_from(mirror)
        if cut_turn := await self._writes.run(records.cut_turn):
            await self._save(state, cut_turn)

    async def _build(self, state: State, mirror: Mirror, setup: str | None) -> str:
        """Returns the new checkout's stamp."""
        repository, site = state.repository, self.site
        first = repository.base is None
        if first:
            progress = self._progress("fetch", f"Fetching {repository.name}")
            repository.base, repository.ref = await mirror.fetch_ref(repository.ref, progress)
        else:
            await self._require_base(state, mirror)
        self._progress("checkout", f"Checking out {repository.ref}")
        checkout = self._checkout(state)
        async with checkout.exchange() as out:
            try:
                await self._checkpoints.fetch_packs(out)
            except InvalidTag:
                raise self._lost("A stored checkpoint is damaged.") from None
            await off_loop(folders.empty, site.workspace)
            await off_loop(site.files.hand_over, site.workspace)
            left_out = await checkout.create(out, mirror, self.session.created_by, state.snapshot)
            if setup:
                await self._set_up(checkout, setup, required=first)
            if setup and state.snapshot:
                await checkout.undo_setup(out, state.snapshot)
        for name in _LEFT_OUT.keys() & left_out if first else ():
            self._emit(SessionNotice(code=f"{name}_left_out", detail=_LEFT_OUT[name]))
        uploaded = await Uploads(self.node, self.session, site).put_back()
        stamp = secrets.token_hex(16)
        await off_loop(folders.write_stamp, site.files, site.workspace, stamp)
        await self._writes.run(partial(records.record_built, stamp=stamp, repository=repository))
        if uploaded or (setup and not state.snapshot):
            await self._save(state, None)  # so that the first turn's diff is its own
        return stamp

    async def _set_up(self, checkout: Checkout, command: str, *, required: bool) -> None:
        """Work that is already done must stay within reach, even if it has broken the setup."""
        self._progress("setup", "Running the repository's setup")
        env = self.session.config.get("env") or {}
        values = await self.node.write(partial(records.secrets_in, env=env, vault=self.node.vault))
        try:
            await checkout.set_up(command, resolve_secrets(env, values))
        except ProviderError as error:
            detail = Masker(values.values()).mask(str(error))
            if required:
                raise ProviderError(detail, error.reason) from None
            self._emit(SessionNotice(code=error.reason, detail=detail))

    async def _save(self, state: State, turn_id: str | None) -> None:
        try:
            saved = await self._checkpoints.take(self._checkout(state), state, turn_id)
        except _TROUBLE as error:
            log.warning("Could not store a checkpoint: %s", error)
            saved = Saved(state.next_number, turn_id, unsaved=str(error), failed=True)
        await self._writes.run(partial(records.record_saved, saved=saved))

    async def _require_base(self, state: State, mirror: Mirror) -> None:
        name, base = state.repository.name, state.repository.base
        assert base
        if not await mirror.obtain(base, self._progress("fetch")):
            raise self._lost(
                f"Repository {name} no longer has commit {base}, which the session's checkpoints "
                "build on. Push that commit to any branch there, and try again."
            )

    def _checkout(self, state: State) -> Checkout:
        repository = state.repository
        assert repository.base
        return Checkout(self.site, self.node.settings, repository.base, repository.branch)

    @asynccontextmanager
    async def _state(self) -> AsyncIterator[State]:
        async with self._lock:
            yield await self._writes.run(records.read_state)

    @asynccontextmanager
    async def _mirror(self) -> AsyncIterator[tuple[Mirror, RepositoryRow]]:
        settings = self.node.settings
        read = partial(records.read_source, session=self.session, vault=self.node.vault)
        source, credential = await self.node.write(read)  # reading a secret locks it
        remote = Remote(source.name, source.url, credential, settings.git_timeout_seconds)
        folder, scratch = mirror_folder(settings, remote), scratch_root(settings)
        async with Mirror.opened(folder, remote, scratch, self.site.guard) as mirror:
            yield mirror, source

    def _progress(self, step: str, first: str | None = None) -> Progress:
        due = 0.0

        def show(detail: str) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _PROGRESS_SECONDS
                self._emit(WorkspaceProgress(step=step, detail=detail))

        if first:
            show(first)
        return show

    def _lost(self, reason: str) -> ProviderError:
        self._emit(WorkspaceLost(reason=reason))
        return ProviderError(reason, "workspace_lost")

    def _emit(self, event: EventData) -> None:
        self._writes.post(lambda tx, session: tx.emit(session, event))
