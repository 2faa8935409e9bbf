"""Asks a provider's program what it offers, and caches the answer in SQL."""

import asyncio
import time
from collections import defaultdict
from functools import partial
from typing import Any

from midflight.types import Config, Usage
from midflight_shared.bus.results import Result
from midflight_shared.cluster.catalogs import Subject, store_catalog
from midflight_shared.fleet.secrets import open_secret
from midflight_shared.node import Node
from midflight_shared.rules.answers import DENIED, Answer
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.store.unit import Tx
from midflight_workers.errors import ProviderError
from midflight_workers.execution.launcher import Launcher
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Host, Json, Launch
from midflight_workers.providers.launching import fit
from midflight_workers.providers.masked import MaskedProvider


class _NoSession(Host):
    """The `Host` of a probe, which has no transcript and approves nothing."""

    congested = False

    def update(self, update: Json) -> None: ...
    def used(self, usage: Usage, model: str | None = None, cache_writes: int = 0) -> None: ...
    def remember(self, state: Json) -> None: ...
    def context_lost(self, reason: str) -> None: ...
    def changed(self) -> None: ...
    async def drained(self) -> None: ...

    async def approve(
        self, tool_call: Json, tool_name: str | None, questions: list[Json] | None = None
    ) -> Answer:
        return DENIED


class Prober:
    def __init__(self, node: Node, launcher: Launcher) -> None:
        self._node = node
        self._launcher = launcher
        self._turns: dict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._latest: dict[tuple[str, str], tuple[float, Result]] = {}

    async def probe(self, **arguments: Any) -> Result:
        """Takes the fields of a `Subject`. Requests that pile up behind a probe share the next."""
        subject, asked_at = Subject(**arguments), time.monotonic()
        key = (subject.provider, subject.credential)
        async with self._turns[key]:
            if key not in self._latest or self._latest[key][0] < asked_at:
                began_at = time.monotonic()
                self._latest[key] = began_at, await self._run(subject)
            return self._latest[key][1]

    async def _run(self, subject: Subject) -> Result:
        settings = self._node.settings
        secrets = await self._node.write(partial(self._open_secrets, config=subject.config))
        if missing := [name for _, name in secret_uses(subject.config) if name not in secrets]:
            return {"error": f"there is no secret {missing[0]!r}", "code": "probe_failed"}
        site = await self._launcher.site_for(subject.provider)
        definition = settings.providers[subject.provider]
        launch = Launch(definition, subject.config, secrets, {}, site, settings.max_line_bytes)
        provider = MaskedProvider(await off_loop(fit, launch), _NoSession())
        try:
            result = await self._ask(provider)
        finally:
            await provider.close(force=True)
            await site.close()
        if "catalog" in result:
            catalog = Catalog.model_validate(result["catalog"])
            await self._node.write(partial(store_catalog, subject=subject, catalog=catalog))
        return result

    async def _ask(self, provider: MaskedProvider) -> Result:
        seconds = self._node.settings.probe_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                return {"catalog": (await provider.probe()).model_dump()}
        except TimeoutError:
            why = f"it did not answer within {seconds:g} s (MIDFLIGHT_PROBE_TIMEOUT_SECONDS)"
            return {"error": why, "code": "probe_timeout"}
        except (ProviderError, OSError) as error:
            return {"error": str(error), "code": "probe_failed"}

    def _open_secrets(self, tx: Tx, config: Config) -> dict[str, str]:
        opened = {name: open_secret(tx, self._node.vault, name) for _, name in secret_uses(config)}
        return {name: found[0] for name, found in opened.items() if found}
