"""What the API says of providers."""

from midflight.types import Config, KeyInfo, Models, Provider, ProviderStatus
from midflight_shared.cluster.catalogs import Catalogs, cached_catalog, probe
from midflight_shared.cluster.workers import roster
from midflight_shared.errors import NotFound
from midflight_shared.node import Node
from midflight_shared.rules.keys import (
    ADMIN_KEYS,
    KEYS,
    WORKER_KEYS,
    governed_key,
    schema_of,
    why_unsupported,
)
from midflight_shared.rules.permissions import PERMISSION_KEYS
from midflight_shared.rules.providers import BUILT_IN, KEYLESS_PROVIDER
from midflight_shared.rules.providers.traits import Catalog, KeySupport, Traits
from midflight_shared.store.paging import Window, page_in_order
from midflight_shared.store.unit import Tx


def list_providers(tx: Tx) -> dict[str, Provider]:
    settings, live = tx.settings, roster(tx).live
    chosen = settings.file.model_dump(exclude_unset=True).get("default_provider")
    return {
        name: Provider(
            name=name,
            kind=settings.providers[name].kind,
            default=name == settings.file.default_provider,
            chosen=name == chosen,
            demo=settings.providers[name] is BUILT_IN[KEYLESS_PROVIDER],
            available=bool(roster(tx).able_to_run(name)),
            requires_model=traits.requires_model,
            steerable=traits.steerable,
            permission_modes=list(traits.modes),
            keys=describe_keys(traits, cached_catalog(tx, name, {}) or Catalog()),
            workers=[
                ProviderStatus(worker=worker.name, problem=worker.providers[name])
                for worker in live
                if name in worker.providers
            ],
        )
        for name, traits in settings.traits.items()
    }


def describe_keys(traits: Traits, catalog: Catalog) -> dict[str, KeyInfo]:
    described = {}
    for key in KEYS:
        governed = governed_key(key)
        why_not = why_unsupported(key, traits) or catalog.unsupported.get(governed)
        support = None if why_not else traits.keys[governed]
        described[key] = KeyInfo(
            supported=support is not None,
            applied=support.applied if support else None,
            mid_turn=bool(support and support.mid_turn),
            admin_only=key in ADMIN_KEYS,
            bites=_takes_effect(governed, support) if support else None,
            value_schema=schema_of(key),
            note=support.note if support else why_not or "",
        )
    return described


def _takes_effect(key: str, support: KeySupport) -> str:
    if key in WORKER_KEYS:
        return "At once"
    if support.applied == "rebuild":
        ordinary = "At the next turn, in a new process"
    else:
        ordinary = "At the next turn" + (", or at once with when=now" if support.mid_turn else "")
    if key not in PERMISSION_KEYS:
        return ordinary
    return f"{ordinary}; a tightening " + ("at once" if support.mid_turn else "stops the turn")


async def list_models(
    node: Node, provider: str, config: Config, window: Window, *, refresh: bool
) -> Models:
    """As they are offered to the credentials in `config`."""
    if provider not in node.settings.providers:
        raise NotFound("provider", provider)
    if refresh:
        catalog = await probe(node, provider, config)
    else:
        catalogs = Catalogs(node)
        catalog = await catalogs.read(lambda tx: catalogs.get(tx, provider, config))
    page = page_in_order({model.id: model for model in catalog.models}, window)
    return Models(**dict(page), **catalog.model_dump(exclude={"models", "unsupported"}))
