"""Asks a provider's program what it offers, and caches the answer in SQL."""

import asyncio
import time
from collections import defaultdict
from functools import partial

from sqlalchemy import delete

from midflight.types import Config, Usage
from midflight_shared.bus.results import Result
from midflight_shared.fleet.secrets import open_secret
from midflight_shared.node import Node
from midflight_shared.rules.masking import Masker
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.store.tables.cluster import CATALOGS, CatalogRow
from midflight_shared.store.unit import Tx
from midflight_workers.errors import ProviderError
from midflight_workers.execution.launcher import Launcher
from midflight_workers.providers.base import Host, Json, Launch
from midflight_workers.providers.registry import provider_class


class _NoSession(Host):
    """The `Host` of a probe, which has no transcript and approves nothing."""

    congested = False

    def update(self, update: Json) -> None: ...
    def used(self, usage: Usage) -> None: ...
    def remember(self, state: Json) -> None: ...
    def context_lost(self, reason: str) -> None: ...
    def changed(self) -> None: ...
    async def drained(self) -> None: ...

    async def approve(self, tool_call: Json, tool_name: str | None) -> bool:
        return False


class Prober:
    def __init__(self, node: Node, launcher: Launcher) -> None:
        self._node = node
        self._launcher = launcher
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._latest: dict[tuple[str, str | None], tuple[float, Result]] = {}

    async def probe(self, provider: str, api_key: Config | None, fingerprint: str) -> Result:
        """Requests that pile up behind a probe share the next one."""
        asked_at = time.monotonic()
        key = (provider, api_key["secret"] if api_key else None)
        async with self._turns[provider]:
            if key not in self._latest or self._latest[key][0] < asked_at:
                began_at = time.monotonic()
                self._latest[key] = began_at, await self._run(*key, fingerprint)
            return self._latest[key][1]

    async def _run(self, name: str, secret: str | None, fingerprint: str) -> Result:
        secrets = {}
        if secret and (found := await self._node.read(partial(self._open, name=secret))):
            secrets[secret] = found[0]
        config = {"api_key": {"secret": secret}} if secrets else {}
        settings, site = self._node.settings, self._launcher.prepare(name, None)
        launch = Launch(
            settings.providers[name], config, secrets, {}, site, settings.max_line_bytes
        )
        provider = provider_class(launch.definition)(launch, _NoSession())
        seconds = settings.probe_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                catalog = await provider.probe()
        except TimeoutError:
            why = f"it did not answer within {seconds:g} s (MIDFLIGHT_PROBE_TIMEOUT_SECONDS)"
            return {"error": why, "code": "probe_timeout"}
        except (ProviderError, OSError) as error:
            masker = Masker([*secrets.values(), *provider.sensitive])
            return {"error": masker.mask(str(error)), "code": "probe_failed"}
        finally:
            await provider.close(force=True)
            await site.close()
        await self._node.write(partial(_cache, name=name, catalog=catalog, known_as=fingerprint))
        return {"catalog": catalog.model_dump()}

    def _open(self, tx: Tx, name: str) -> tuple[str, int] | None:
        return open_secret(tx, self._node.vault, name)


def _cache(tx: Tx, name: str, catalog: Catalog, known_as: str) -> None:
    tx.connection.execute(delete(CATALOGS).where(CATALOGS.c.provider == name))
    row = CatalogRow(
        provider=name, fingerprint=known_as, catalog=catalog.model_dump(), probed_at=tx.now
    )
    tx.insert(CATALOGS, row)
