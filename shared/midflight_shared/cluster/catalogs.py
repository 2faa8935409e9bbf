"""What a provider offers to one credential: probed by a worker, cached in SQL."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import orjson
from sqlalchemy import bindparam, select

from midflight.types import Config
from midflight_shared.bus.messages import SWEEP, Task, worker_queue
from midflight_shared.cluster.jobs import add_job, await_job
from midflight_shared.cluster.lookups import Lookups
from midflight_shared.cluster.workers import roster
from midflight_shared.errors import InvalidConfig, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.catalog import CATALOG_KEYS, catalog_problems
from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.store.prepared import prepared
from midflight_shared.store.tables.cluster import CATALOGS, CatalogRow
from midflight_shared.store.tables.fleet import SECRETS
from midflight_shared.store.unit import Tx

# Some programs list nothing until they have a key, and two keys need not see the same models.
_CREDENTIAL_KEYS = ("api_key", "env")

_CATALOG = prepared(
    select(CATALOGS).where(
        CATALOGS.c.provider == bindparam("provider"),
        CATALOGS.c.credential == bindparam("credential"),
    )
)
_VERSION = select(SECRETS.c.version).where(SECRETS.c.name == bindparam("name"))


@dataclass(frozen=True)
class Subject:
    """Whose catalog: what a probe is run with, and stored under."""

    provider: str
    config: Config
    credential: str
    fingerprint: str


def subject_of(tx: Tx, provider: str, config: Config) -> Subject:
    own = {key: config[key] for key in _CREDENTIAL_KEYS if config.get(key)}
    credential = _digest(own) if own else ""

    def describe() -> Subject:
        # Without the provider's `env`, whose values may be credentials or differ between hosts.
        definition = tx.settings.providers[provider].model_dump(mode="json", exclude={"env"})
        versions = [tx.connection.scalar(_VERSION, {"name": name}) for _, name in secret_uses(own)]
        return Subject(provider, own, credential, _digest([definition, versions]))

    return tx.once(("subject", provider, credential), describe)


def _digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()


class Catalogs(Lookups):
    """The catalogs of one request."""

    def get(self, tx: Tx, provider: str, config: Config, *, fresh: bool = False) -> Catalog:
        subject = subject_of(tx, provider, config)
        question = (provider, subject.credential)
        ttl = tx.settings.catalog_ttl_seconds
        may_recall = not fresh and question not in self._answers
        if may_recall and (cached := cached_catalog(tx, provider, config, ttl)):
            return cached
        return self._answer(question, lambda: self._probe_or_recall(provider, config))

    def verify(self, tx: Tx, provider: str, config: Config, touched: Iterable[str]) -> None:
        """Raises `InvalidConfig`, but only on the word of a catalog probed for this request."""
        keys = CATALOG_KEYS.intersection(touched)
        judged = keys and not CATALOG_KEYS.isdisjoint(config)
        if judged and catalog_problems(config, keys, self.get(tx, provider, config)):
            latest = self.get(tx, provider, config, fresh=True)
            raise InvalidConfig(catalog_problems(config, keys, latest))

    async def _probe_or_recall(self, provider: str, config: Config) -> Catalog:
        try:
            return await probe(self._node, provider, config)
        except Refusal:
            if known := await self._node.read(lambda tx: cached_catalog(tx, provider, config)):
                return known
            raise


def cached_catalog(
    tx: Tx, provider: str, config: Config, max_age: float = math.inf
) -> Catalog | None:
    subject = subject_of(tx, provider, config)

    def read() -> tuple[Catalog, float] | None:
        row = tx.first(CatalogRow, _CATALOG, provider=provider, credential=subject.credential)
        if row is None or row.fingerprint != subject.fingerprint:
            return None
        return Catalog.model_validate(row.catalog), row.probed_at

    found = tx.once(("catalog", provider, subject.credential), read)
    return found[0] if found and tx.now - found[1] < max_age else None


def store_catalog(tx: Tx, subject: Subject, catalog: Catalog) -> None:
    key = {"provider": subject.provider, "credential": subject.credential}
    found = {
        "fingerprint": subject.fingerprint,
        "catalog": catalog.model_dump(),
        "probed_at": tx.now,
    }
    if row := tx.first(CatalogRow, _CATALOG, **key):
        tx.save(row, **found)
    else:
        tx.insert(CATALOGS, key | found)


def require_program(tx: Tx, provider: str) -> None:
    """Refuse a provider that every live worker lacks. With no worker at all, work can wait."""
    problems = [
        worker.providers.get(provider, "Its MIDFLIGHT_CONFIG does not define the provider.")
        for worker in roster(tx).live
    ]
    if problems and all(problems):
        raise Refusal(400, "provider_unavailable", f"No worker can run {provider}: {problems[0]}")


async def probe(node: Node, provider: str, config: Config) -> Catalog:
    def enqueue(tx: Tx) -> str:
        require_program(tx, provider)
        workers = roster(tx).able_to_run(provider)
        if not workers:
            raise _unavailable(provider, "no worker is ready")
        # The latest renewal is the best sign of life.
        worker = max(workers, key=lambda worker: (worker.hearing, worker.expires_at))
        job = add_job(tx, node, "probe", worker.id, **asdict(subject_of(tx, provider, config)))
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
