"""What each provider offers: probed by a worker, cached in SQL."""

import hashlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from sqlalchemy import bindparam, select

from midflight.types import Config
from midflight_shared.bus.messages import SWEEP, Task, worker_queue
from midflight_shared.cluster.jobs import add_job, await_job
from midflight_shared.cluster.workers import roster
from midflight_shared.errors import InvalidConfig, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.catalog import CATALOG_KEYS, catalog_problems
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.store.tables.cluster import CATALOGS, CatalogRow
from midflight_shared.store.unit import Tx

Value = TypeVar("Value")

_CATALOG = select(CATALOGS).where(CATALOGS.c.provider == bindparam("provider"))


class _NeedsProbe(Exception):
    def __init__(self, provider: str, config: Config) -> None:
        self.provider = provider
        # Some agents list nothing until they have a key.
        self.api_key = config.get("api_key")


class Catalogs:
    """The catalogs of one request. Work that needs a probe is rolled back and run again."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._probed: dict[str, Catalog] = {}

    async def write(self, work: Callable[[Tx], Value]) -> Value:
        return await self._run(work, writing=True)

    async def read(self, work: Callable[[Tx], Value]) -> Value:
        return await self._run(work, writing=False)

    def get(self, tx: Tx, provider: str, config: Config, *, fresh: bool = False) -> Catalog:
        if provider in self._probed:
            return self._probed[provider]
        if fresh or not (cached := cached_catalog(tx, provider, tx.settings.catalog_ttl_seconds)):
            raise _NeedsProbe(provider, config)
        return cached

    def verify(self, tx: Tx, provider: str, config: Config, touched: Iterable[str]) -> None:
        """Raises `InvalidConfig`, but only on the word of a catalog probed for this request."""
        keys = CATALOG_KEYS.intersection(touched)
        judged = keys and not CATALOG_KEYS.isdisjoint(config)
        if judged and catalog_problems(config, keys, self.get(tx, provider, config)):
            latest = self.get(tx, provider, config, fresh=True)
            raise InvalidConfig(catalog_problems(config, keys, latest))

    async def _run(self, work: Callable[[Tx], Value], *, writing: bool) -> Value:
        while True:
            try:
                return await (self._node.write(work) if writing else self._node.read(work))
            except _NeedsProbe as need:
                self._probed[need.provider] = await self._probe_or_recall(need)

    async def _probe_or_recall(self, need: _NeedsProbe) -> Catalog:
        try:
            return await probe(self._node, need.provider, need.api_key)
        except Refusal:
            if known := await self._node.read(lambda tx: cached_catalog(tx, need.provider)):
                return known
            raise


def fingerprint(definition: ProviderDefinition) -> str:
    """Leaves out `env`, whose values may be credentials or differ from host to host."""
    return hashlib.sha256(definition.model_dump_json(exclude={"env"}).encode()).hexdigest()


def cached_catalog(tx: Tx, provider: str, max_age: float = float("inf")) -> Catalog | None:
    def read() -> tuple[Catalog, float] | None:
        row = tx.first(CatalogRow, _CATALOG, provider=provider)
        if row is None or row.fingerprint != fingerprint(tx.settings.providers[provider]):
            return None
        return Catalog.model_validate(row.catalog), row.probed_at

    found = tx.once(("catalog", provider), read)
    return found[0] if found and tx.now - found[1] < max_age else None


def require_program(tx: Tx, provider: str) -> None:
    """Refuse a provider that every live worker lacks. With no worker at all, work can wait."""
    problems = [
        worker.providers.get(provider, "Its MIDFLIGHT_CONFIG does not define the provider.")
        for worker in roster(tx).live
    ]
    if problems and all(problems):
        raise Refusal(400, "provider_unavailable", f"No worker can run {provider}: {problems[0]}")


async def probe(node: Node, provider: str, api_key: Config | None = None) -> Catalog:
    def enqueue(tx: Tx) -> str:
        require_program(tx, provider)
        workers = roster(tx).able_to_run(provider)
        if not workers:
            raise _unavailable(provider, "no worker is ready")
        # The latest renewal is the best sign of life.
        worker = max(workers, key=lambda worker: (worker.hearing, worker.expires_at))
        known_as = fingerprint(tx.settings.providers[provider])
        job = add_job(
            tx, node, "probe", worker.id, provider=provider, api_key=api_key, fingerprint=known_as
        )
        tx.outbox.tasks.append(Task(worker_queue(worker.id), SWEEP, []))
        return job.id

    # It may have to wait for a probe that began earlier.
    patience = 2 * node.settings.probe_timeout_seconds + node.settings.sweep_seconds + 2
    result = await await_job(node, await node.write(enqueue), patience)
    if result is None or "error" in result:
        raise _unavailable(provider, result["error"] if result else "the worker did not answer")
    return Catalog.model_validate(result["catalog"])


def _unavailable(provider: str, why: str) -> Refusal:
    return Refusal(503, "provider_unavailable", f"Cannot list the models of {provider}: {why}")
