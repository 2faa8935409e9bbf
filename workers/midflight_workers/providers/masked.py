"""The one boundary between a program and the rest of midflight, where secrets are masked.

Only `MaskedProvider` holds a provider, and a provider reports only to a `MaskingHost`. So the
code on either side of them has no secret to think of.
"""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from midflight.types import Config, Usage
from midflight_shared.logs import mask_in_logs
from midflight_shared.rules.answers import Answer
from midflight_shared.rules.masking import Masker
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Host, Json, Launch, Steer
from midflight_workers.providers.masked_updates import UpdateMasker
from midflight_workers.providers.registry import provider_class

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class ProviderBug(Exception):
    """Stands for an error that a provider should not have raised. Its traceback is in the log."""


class MaskedProvider:
    """Has the calls of `Provider`, which explains them."""

    def __init__(self, launch: Launch, host: Host) -> None:
        self.launch = launch
        self._masker: Masker | None = None
        self._asked_for = dict(launch.config)
        self._host = MaskingHost(host, self._current_masker)
        self._provider = provider_class(launch.definition)(launch, self._host)

    @property
    def alive(self) -> bool:
        return self._provider.alive

    @property
    def background(self) -> bool:
        return self._provider.background

    @property
    def held(self) -> Config:
        """A value that we asked for is our own word, and masking it would make it look unheld."""
        return {
            key: value if value == self._asked_for.get(key) else self._mask(value)
            for key, value in self._provider.held.items()
        }

    @property
    def defaults(self) -> Config:
        return self._mask(dict(self._provider.defaults))

    @property
    def version(self) -> str | None:
        return self._mask(self._provider.version)

    def command(self) -> list[str]:
        return self._provider.command(self.launch.definition)

    async def probe(self) -> Catalog:
        catalog = await self._answer(self._provider.probe())
        return Catalog.model_validate(self._mask(catalog.model_dump()))

    async def start(self) -> None:
        await self._answer(self._provider.start())
        self._masker = self._current_masker()
        if not self._masker:
            self._host.mask_no_updates()

    async def apply(self, changes: Config) -> None:
        self._asked_for.update(changes)
        await self._answer(self._provider.apply(changes))

    async def check(self) -> dict[str, str]:
        return await self._answer(self._provider.check())

    async def prompt(self, blocks: list[Json], output_schema: Json | None = None) -> str:
        return await self._answer(self._provider.prompt(blocks, output_schema))

    def steer(self, steer: Steer) -> None:
        self._provider.steer(steer)

    async def interrupt(self) -> None:
        await self._answer(self._provider.interrupt())

    async def close(self, *, force: bool = False) -> None:
        await self._answer(self._provider.close(force=force))

    def flush(self) -> None:
        """Pass on text that was held back as the possible start of a secret."""
        self._host.updates.flush()

    def history_folder(self) -> Path | None:
        return self._provider.history_folder()

    def history_files(self) -> list[Path]:
        """Their content is not masked, since the program needs it whole. It is stored encrypted."""
        return self._provider.history_files()

    async def _answer(self, call: Awaitable[Value]) -> Value:
        # This lasts for the calling task, and passes to every task that the provider starts.
        mask_in_logs.set(self._mask)
        try:
            return self._mask(await call)
        except ProviderError as error:
            error.args, error.reason = (self._mask(str(error)),), self._mask(error.reason)
            raise
        except Exception as error:
            said = self._mask(str(error))
            if isinstance(error, OSError) and said == str(error):
                raise
            log.exception("A provider raised an error that it should have handled")
            raise ProviderBug(f"{type(error).__name__}: {said}") from None

    def _mask(self, value: Value) -> Value:
        return cast(Value, self._current_masker().mask(value))

    def _current_masker(self) -> Masker:
        """A provider learns its credentials as it starts, so they are settled only after that."""
        if self._masker is None:
            return Masker([*self.launch.secrets.values(), *self._provider.sensitive])
        return self._masker


class MaskingHost:
    """A `Host` that passes everything on to another one, masked."""

    def __init__(self, host: Host, masker: Callable[[], Masker]) -> None:
        self.updates = UpdateMasker(masker, host.update)
        self.update: Callable[[Json], None] = self.updates.add
        self._host = host
        self._masker = masker
        self._message_id: str | None = None

    def mask_no_updates(self) -> None:
        """For a process that is known to have no secret."""
        self.update = self._host.update

    def begin_message(self, message_id: str) -> None:
        if message_id != self._message_id:
            self.updates.flush()
        self._message_id = message_id
        self._host.begin_message(message_id)

    def discard_message(self, message_id: str) -> None:
        if message_id == self._message_id:
            self.updates.drop()
        self.updates.flush()
        self._host.discard_message(message_id)

    def retrying(self, attempt: int, status: int | None, detail: str) -> None:
        self._host.retrying(attempt, status, self._mask(detail))

    def notice(self, code: str, detail: str) -> None:
        self._host.notice(self._mask(code), self._mask(detail))

    @property
    def congested(self) -> bool:
        return self._host.congested

    async def drained(self) -> None:
        await self._host.drained()

    async def approve(
        self, tool_call: Json, tool_name: str | None, questions: list[Json] | None = None
    ) -> Answer:
        return await self._host.approve(*map(self._mask, (tool_call, tool_name, questions)))

    def used(self, usage: Usage, model: str | None = None, cache_writes: int = 0) -> None:
        self._host.used(usage, model, cache_writes)

    async def may_spend(self) -> bool:
        return await self._host.may_spend()

    def remember(self, state: Json) -> None:
        self._host.remember(self._mask(state))

    def context_lost(self, reason: str) -> None:
        self._host.context_lost(self._mask(reason))

    def changed(self) -> None:
        self._host.changed()

    def _mask(self, value: Any) -> Any:
        return self._masker().mask(value)
