"""One provider process of a session, from before its spawn until it is gone."""

import asyncio
import copy
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from midflight.types import ContextLost, Usage
from midflight.types.events import ModelRetry, SessionNotice
from midflight_shared.node import Node
from midflight_shared.rules.masking import Masker
from midflight_shared.rules.permissions import forbids
from midflight_shared.store.tables.sessions import Observation, SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.errors import ProviderError
from midflight_workers.execution.launcher import Launcher
from midflight_workers.providers.base import Json, Launch, Provider
from midflight_workers.providers.registry import provider_class
from midflight_workers.session.approvals import Approvals
from midflight_workers.session.history import History
from midflight_workers.session.records import take_secrets
from midflight_workers.session.skills import skills_signature
from midflight_workers.session.transcript import Transcript
from midflight_workers.session.writes import NotOwner, WriteQueue

log = logging.getLogger(__name__)

_HISTORY_DELAY_SECONDS = 0.5


class Process:
    """The provider's `Host`. It starts in the background, and calls `poke` at every change."""

    def __init__(
        self,
        node: Node,
        launcher: Launcher,
        writes: WriteQueue,
        session: SessionRow,
        poke: Callable[[], None],
    ) -> None:
        self.generation = session.generation
        self.secret_versions = session.secret_versions
        self.transcript = Transcript(writes, node.settings.max_event_bytes)
        self._traits = node.settings.traits[session.provider]
        self.approvals = Approvals(writes, self._traits, node.settings.approval_timeout_seconds)
        self.changed = poke
        self.failure: ProviderError | None = None  # why it could not start
        self.refusals: dict[str, str] = {}  # key → why a change did not take; it is then stale
        self.skills_edited = False
        self._node = node
        self._launcher = launcher
        self._writes = writes
        self._started = False
        self._closed = False
        self._provider: Provider | None = None
        self._history: History | None = None
        self._history_timer: asyncio.Task[None] | None = None
        self._skills: int | None = None
        self._resources = AsyncExitStack()
        self._starting = asyncio.create_task(self._start(session), name=f"start {session.id}")
        self._starting.add_done_callback(lambda _: poke())

    @property
    def provider(self) -> Provider:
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

    def observed(self) -> Observation:
        provider = self.provider
        held, defaults = dict(provider.held), dict(provider.defaults)
        return Observation(
            config=held,
            defaults=defaults,
            background=provider.background,
            generation=self.generation,
        )

    async def check_skills(self) -> None:
        if self._skills is not None:
            signature = await skills_signature(self.provider.launch.config)
            self.skills_edited = signature != self._skills

    async def save_history(self) -> None:
        try:
            if self._history:
                await self._history.save()
        except OSError as error:
            log.warning("Could not read the provider's history: %s", error)

    async def close(self, *, force: bool = False) -> None:
        """Returns when the whole tree is gone, and the last of its history is on its way."""
        self._closed = True
        self._starting.cancel()
        await asyncio.wait([self._starting])
        if self._provider:
            await self._provider.close(force=force or not self._started)
        if self._history_timer:
            self._history_timer.cancel()
        await self.save_history()
        await self._resources.aclose()

    async def _start(self, session: SessionRow) -> None:
        seconds = self._node.settings.start_timeout_seconds
        try:
            await self._resources.enter_async_context(self._launcher.places)
            async with self._launcher.paced():
                if not await self._prepare(session):
                    return
                try:
                    async with asyncio.timeout(seconds):
                        await self.provider.start()
                finally:
                    self._learn_secrets()
            self._started = True
        except NotOwner:
            pass
        except TimeoutError:
            detail = f"It did not start within {seconds:g} s (MIDFLIGHT_START_TIMEOUT_SECONDS)."
            self.failure = ProviderError(detail, "provider_start_timeout")
        except ProviderError as error:
            self.failure = error
        except Exception as error:
            if not isinstance(error, OSError):
                log.error("A provider failed to start: %s", self.transcript.trace_of(error))
            self.failure = ProviderError(f"It could not start: {error}", "provider_start_failed")

    async def _prepare(self, session: SessionRow) -> bool:
        """False if a secret was rotated meanwhile, so that the actor must look again."""
        secrets: dict[str, str] | None = {}
        if self.secret_versions:
            take = partial(take_secrets, vault=self._node.vault, wanted=self.secret_versions)
            secrets = await self._writes.run(take)
        if secrets is None:
            return False
        settings = self._node.settings
        site = self._launcher.prepare(session.provider, session.config["workspace"])
        self._resources.push_async_callback(site.close)
        ours = (Path(session.own_workspace), *settings.workspace_roots)
        site.open_workspace(create=site.workspace in ours)
        launch = Launch(
            definition=settings.providers[session.provider],
            config=session.config,
            secrets=secrets,
            state=session.provider_state,
            site=site,
            max_line_bytes=settings.max_line_bytes,
        )
        self._skills = await skills_signature(session.config)
        self._provider = provider_class(launch.definition)(launch, self)
        self._learn_secrets()
        history = History(self._node, self._writes, self._provider)
        await history.restore()
        self._history = history
        return True

    def _learn_secrets(self) -> None:
        provider = self.provider
        self.transcript.masker = Masker([*provider.launch.secrets.values(), *provider.sensitive])

    async def _save_history_soon(self) -> None:
        await asyncio.sleep(_HISTORY_DELAY_SECONDS)
        self._history_timer = None
        await self.save_history()

    def note_activity(self) -> None:
        """Programs write their history a little after they speak."""
        if not self._history_timer and self._history and self._history.kept and not self._closed:
            self._history_timer = asyncio.create_task(self._save_history_soon())

    def update(self, update: Json) -> None:
        self.transcript.update(update)
        self.note_activity()

    def begin_message(self, message_id: str) -> None:
        pass

    def discard_message(self, message_id: str) -> None:
        pass

    def retrying(self, attempt: int, status: int | None, detail: str) -> None:
        detail = self.transcript.masker.mask(detail)
        retry = ModelRetry(attempt=attempt, status=status, detail=detail)
        self._writes.post(lambda tx, session: tx.emit(session, retry, session.running_turn))

    def notice(self, code: str, detail: str) -> None:
        notice = SessionNotice(code=code, detail=self.transcript.masker.mask(detail))
        self._writes.post(lambda tx, session: tx.emit(session, notice, session.running_turn))

    @property
    def congested(self) -> bool:
        return not self._writes.has_room.is_set()

    async def drained(self) -> None:
        await self._writes.has_room.wait()

    async def approve(self, tool_call: Json, tool_name: str | None) -> bool:
        refuse = forbids(self._traits, self.provider.held, tool_name, tool_call.get("kind"))
        return await self.approvals.ask(self.transcript.masker.mask(tool_call), tool_name, refuse)

    def used(self, usage: Usage) -> None:
        self.transcript.used(usage)

    def remember(self, state: Json) -> None:
        self._writes.post(partial(_remember, state=copy.deepcopy(state)))

    def context_lost(self, reason: str) -> None:
        lost = ContextLost(reason=self.transcript.masker.mask(reason))
        self._writes.post(lambda tx, session: tx.emit(session, lost))


def _remember(_: Tx, session: SessionRow, state: Json) -> None:
    session.provider_state = state
