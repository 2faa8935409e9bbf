"""One provider process of a session, from before its spawn until it is gone."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial

from midflight.types import Config
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.rules.keys import WORKER_KEYS
from midflight_shared.sessions.conversations import history_prefix, state_of
from midflight_shared.sessions.forks.history import note_fork_point
from midflight_shared.sessions.large_values import LargeValues
from midflight_shared.sessions.replies import Reply
from midflight_shared.sessions.spans import trace_start
from midflight_shared.store.tables.logs import HISTORY
from midflight_shared.store.tables.sessions import Observation, SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_workers.errors import ProviderError
from midflight_workers.execution.launcher import Launcher
from midflight_workers.execution.site import Site
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Launch
from midflight_workers.providers.launching import fit, stored_state
from midflight_workers.providers.masked import MaskedProvider, ProviderBug
from midflight_workers.session.approvals import Approvals
from midflight_workers.session.confinement import Confinement
from midflight_workers.session.freshness import Freshness
from midflight_workers.session.history import History
from midflight_workers.session.host import SessionHost
from midflight_workers.session.meter import Meter
from midflight_workers.session.records import take_secrets
from midflight_workers.session.transcript import Transcript
from midflight_workers.session.workspace import Workspace
from midflight_workers.session.writes import NotOwner, WriteQueue

log = logging.getLogger(__name__)

_HISTORY_DELAY_SECONDS = 0.5


class Process:
    """It starts in the background, and calls `poke` at every change."""

    def __init__(
        self,
        node: Node,
        launcher: Launcher,
        writes: WriteQueue,
        session: SessionRow,
        for_turn: TurnRow | None,
        poke: Callable[[], None],
    ) -> None:
        self.generation = session.generation
        self.secret_versions = session.secret_versions
        # What it was given and confirmed. Its program may move away from that by itself, as into
        # a planning mode, and may then come back as far as this.
        self.granted: Config = dict(session.config)
        self.failure: ProviderError | None = None  # why it could not start
        self.refusals: dict[str, str] = {}  # key → why a change did not take; it is then stale
        self.outdated: dict[str, str] = {}  # key → what it has lost or outgrown
        settings = node.settings
        self.transcript = Transcript(writes, settings.max_event_bytes)
        traits, timeout = settings.traits[session.provider], settings.approval_timeout_seconds
        self.approvals = Approvals(writes, traits, timeout, granted=lambda: self.granted)
        self._meter = meter = Meter(
            writes, settings.file.prices, session.provider, self.model, poke
        )
        self.confinement = Confinement(session.config, self.transcript, meter, writes, node.vault)
        self._history_is_due = asyncio.Event()
        self.host = SessionHost(
            writes,
            self.transcript,
            self.approvals,
            meter,
            session.config,
            on_update=self._history_is_due.set,
            on_change=poke,
        )
        self._for_worker = {key: session.config.get(key) for key in WORKER_KEYS}
        self._poke = poke
        self._node = node
        self._launcher = launcher
        self._writes = writes
        self._started = False
        self._prompted = False
        self._closed = False
        self._provider: MaskedProvider | None = None
        self._freshness: Freshness | None = None
        self._workspace: Workspace | None = None
        self._history: History | None = None
        self._history_is_behind = False
        self._resources = AsyncExitStack()
        self._starting = asyncio.create_task(self._start(session), name=f"start {session.id}")
        self._starting.add_done_callback(lambda _: poke())
        if for_turn and for_turn.trace:
            trace = partial(trace_start, for_turn, session.provider, time.time())
            self._starting.add_done_callback(lambda _: trace(getattr(self.failure, "reason", None)))

    @property
    def provider(self) -> MaskedProvider:
        assert self._provider is not None
        return self._provider

    @property
    def starting(self) -> bool:
        return not self._starting.done()

    @property
    def ready(self) -> bool:
        return self._started and not self._closed and self.provider.alive

    @property
    def background(self) -> bool:
        return self.ready and self.provider.background

    @property
    def knows_last_prompt(self) -> bool:
        """It was given that itself, or has resumed the conversation that was."""
        return self._prompted or not self.host.has_lost_context

    @property
    def held(self) -> Config:
        held = {**self.provider.held, **self._for_worker, "network": self.confinement.network}
        return {key: value for key, value in held.items() if value is not None}

    def observed(self) -> Observation:
        provider = self.provider
        return Observation(
            config=self.held,
            defaults=provider.defaults,
            background=provider.background,
            generation=self.generation,
            version=provider.version,
            outdated=sorted(self.outdated),
        )

    async def apply(self, changes: Config) -> None:
        if "network" in changes:
            self.confinement.allow(changes["network"])
        self._for_worker |= {key: changes[key] for key in WORKER_KEYS if key in changes}
        ours = ("network", *WORKER_KEYS)
        try:
            if others := {key: value for key, value in changes.items() if key not in ours}:
                await self.provider.apply(others)
        finally:
            held = self.held
            confirmed = {key: value for key, value in changes.items() if held.get(key) == value}
            granted = {**self.granted, **confirmed}
            self.granted = {key: value for key, value in granted.items() if value is not None}

    async def rotate_secrets(self, desired: dict[str, int]) -> None:
        """Those that only its gateway has. Any other takes a new process."""
        held = await self.confinement.rotate(self.secret_versions, desired)
        if held != self.secret_versions:
            self.secret_versions = held
            self._poke()

    async def check_freshness(self) -> None:
        if self._freshness and not self.outdated:
            # What a process lacks from its start, the next one would lack too.
            self.outdated = await self._freshness.outdated(ask_provider=self._prompted)

    def begin_turn(self, turn_id: str, config: Config) -> None:
        self._prompted = True
        self.granted = config
        self.provider.flush()
        self.transcript.begin_turn(turn_id)
        self.confinement.begin_turn()

    def end_turn(self) -> Reply:
        if self._provider:
            self._provider.flush()
        self._meter.end_turn()
        return self.transcript.end_turn()

    def model(self) -> str | None:
        return self.provider.held.get("model") or self.provider.defaults.get("model")

    def note_activity(self) -> None:
        """Programs write their history a little after they speak."""
        self._history_is_due.set()

    async def save(self, turn_id: str) -> None:
        """All that another worker would need to carry on after this turn."""
        await self.save_history()
        if self._workspace:
            with suppress(NotOwner):  # the actor's next write tells it
                await self._workspace.save(turn_id)

    def note_fork_point(self, turn: TurnRow) -> None:
        """Call it when the turn has completed, and is saved."""
        if self._history and not self._history_is_behind and (files := self._history.extents()):
            self._writes.post(partial(note_fork_point, turn=turn, files=files))

    async def save_history(self) -> None:
        """What cannot be saved now is tried again with the next save."""
        try:
            if self._history:
                await self._history.save()
            self._history_is_behind = False
        except NotOwner:
            pass  # the actor's next write tells it
        except (OSError, DatabaseUnavailable) as error:
            if not self._history_is_behind:
                log.warning("Could not save the provider's history: %r", error)
                detail = (
                    "The conversation could not be saved, so another worker could not resume it."
                )
                self.host.notice("history_unsaved", detail)
            self._history_is_behind = True

    async def close(self, *, force: bool = False, save: bool = True) -> None:
        """Returns when the whole tree is gone and, with `save`, the last of its work saved."""
        self._closed = True
        self._starting.cancel()
        await asyncio.wait([self._starting])
        if self._provider:
            await self._provider.close(force=force or not self._started)
        if save:
            await self.save_history()
        if save and self._workspace:
            with suppress(NotOwner):
                await self._workspace.leave()
        await self._resources.aclose()

    async def _start(self, session: SessionRow) -> None:
        seconds = self._node.settings.start_timeout_seconds
        try:
            await self._resources.enter_async_context(self._launcher.places)
            async with self._launcher.paced():
                if (secrets := await self._take_secrets()) is None:
                    return  # one was rotated meanwhile, so the actor must look again
                async with asyncio.timeout(seconds):
                    site = await self._make_site(session)
                workspace = Workspace(self._node, self._writes, session, site)
                await workspace.open()  # a clone has time limits of its own
                self._workspace = workspace
                async with asyncio.timeout(seconds):
                    await self._prepare(workspace.session, site, secrets)
                await self._restore_history(session, exact=workspace.rewound)
                async with asyncio.timeout(seconds):
                    await self.provider.start()
            self._started = True
        except (NotOwner, DatabaseUnavailable):
            pass  # no fault of the turn's, which waits for another start
        except TimeoutError:
            detail = f"It did not start within {seconds:g} s (MIDFLIGHT_START_TIMEOUT_SECONDS)."
            self.failure = ProviderError(detail, "provider_start_timeout")
        except ProviderError as error:
            self.failure = error
        except Exception as error:
            if not isinstance(error, OSError | ProviderBug):
                log.exception("A provider failed to start")
            self.failure = ProviderError(f"It could not start: {error}", "provider_start_failed")

    async def _take_secrets(self) -> dict[str, str] | None:
        if not self.secret_versions:
            return {}
        take = partial(take_secrets, vault=self._node.vault, wanted=self.secret_versions)
        return await self._writes.run(take)

    async def _make_site(self, session: SessionRow) -> Site:
        site = await self._launcher.site_for(session.provider, session)
        self._resources.push_async_callback(site.close)
        self.confinement.watch(site)
        return site

    async def _prepare(self, session: SessionRow, site: Site, secrets: dict[str, str]) -> None:
        settings, state = self._node.settings, state_of(session, session.provider)
        launch = Launch(
            definition=settings.providers[session.provider],
            config=session.config,
            secrets=secrets,
            state=state,
            site=site,
            max_line_bytes=settings.max_line_bytes,
        )
        launch = await off_loop(fit, launch)
        if stored_state(launch.state, session.config) != state:
            self.host.remember(launch.state)  # it has moved into a sandbox, or out of one
        self._provider = MaskedProvider(launch, self.host)
        self._freshness = await off_loop(Freshness, self._provider, settings.apply_timeout_seconds)

    async def _restore_history(self, session: SessionRow, *, exact: bool) -> None:
        if folder := await off_loop(self.provider.history_folder):
            store = LargeValues(self._node, session, HISTORY)
            patience = self._node.settings.lease_seconds
            prefix = history_prefix(session, session.provider)
            history = History(store, self.provider, folder, patience, prefix)
            await history.restore(exact=exact)
            self._history = history
            saving = asyncio.create_task(self._keep_history_saved())
            self._resources.callback(saving.cancel)

    async def _keep_history_saved(self) -> None:
        while await self._history_is_due.wait():
            await asyncio.sleep(_HISTORY_DELAY_SECONDS)
            self._history_is_due.clear()
            await self.save_history()
