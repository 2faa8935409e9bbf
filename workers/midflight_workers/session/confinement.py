"""A session's side of its sandbox: what changes there live, and what its gateway has seen."""

from functools import partial

from midflight.types import Config, Usage
from midflight.types.events import NetworkDenied
from midflight_shared.rules.allowed_models import AllowedModels
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault
from midflight_workers.execution.gateway.caller import Refusal
from midflight_workers.execution.gateway.server import Gateway, Witness
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.execution.site import Site
from midflight_workers.providers.launching import secrets_in_gateway
from midflight_workers.session.meter import Meter
from midflight_workers.session.records import take_secrets
from midflight_workers.session.transcript import Transcript
from midflight_workers.session.writes import WriteQueue

_MOST_MODELS = 100

Versions = dict[str, int]


class Confinement(Witness):
    """One process's. Without a sandbox it only remembers `network`, which then limits nothing."""

    def __init__(
        self, config: Config, transcript: Transcript, meter: Meter, writes: WriteQueue, vault: Vault
    ) -> None:
        self.network: list[str] | None = config.get("network")
        self._rotatable = secrets_in_gateway(config)
        self._transcript = transcript
        self._meter = meter
        self._writes = writes
        self._vault = vault
        self._gateway: Gateway | None = None
        self._models: list[str] = []
        self._allowed = AllowedModels()

    def watch(self, site: Site) -> None:
        if isinstance(site, SandboxedSite):
            self._gateway = site.gateway
            site.gateway.witness = self

    def allow(self, network: list[str] | None) -> None:
        self.network = network
        if self._gateway:
            self._gateway.proxy.allow(network or [])

    def hold_to(self, allowed: AllowedModels) -> None:
        self._allowed = allowed

    async def rotate(self, held: Versions, desired: Versions) -> Versions:
        """Give the gateway the new values of the secrets that it holds. Returns what now holds."""
        newer = {
            name: version
            for name, version in desired.items()
            if name in self._rotatable and version != held[name]
        }
        if not (newer and self._gateway):
            return held
        values = await self._writes.run(partial(self._take, held=held, newer=newer))
        if values is None:
            return held  # rotated once more, and that wakes the session again
        self._gateway.secrets = {**self._gateway.secrets, **values}
        return held | newer

    def begin_turn(self) -> None:
        self._models = []

    @property
    def models(self) -> list[str] | None:
        return list(self._models) if self._gateway else None

    def denied(self, host: str) -> None:
        self._transcript.emit(NetworkDenied(host=host))

    def called(self, model: str) -> None:
        if why := self._allowed.why_not(model):
            raise Refusal(400, why)  # programs take 403 for a bad login
        if model not in self._models and len(self._models) < _MOST_MODELS:
            self._models.append(model)

    def counted(self, usage: Usage, model: str, cache_writes: int) -> None:
        self._meter.witnessed(usage, model, cache_writes)

    async def may_spend(self) -> bool:
        return await self._meter.may_spend()

    def _take(
        self, tx: Tx, session: SessionRow, held: Versions, newer: Versions
    ) -> dict[str, str] | None:
        values = take_secrets(tx, session, self._vault, newer)
        if values is not None:
            session.held_secrets = held | newer
        return values
