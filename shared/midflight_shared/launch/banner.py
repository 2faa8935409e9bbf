"""What `midflight up` prints once the cluster is ready."""

from contextlib import suppress

import httpx
from rich.console import Console
from rich.text import Text

from midflight.types import Page, Provider
from midflight_shared.launch.addresses import console_link
from midflight_shared.launch.cluster import Cluster
from midflight_shared.launch.private_redis import INSTALL_HINT
from midflight_shared.providers import KEYLESS_PROVIDER


def print_banner(cluster: Cluster) -> None:
    settings, layout = cluster.settings, cluster.layout
    providers = _providers(cluster)
    rows: dict[str, Text | str | None] = {
        "Console": Text(console_link(layout.url, settings.admin_token_value), "bold cyan"),
        "Chat": f"midflight chat --provider {KEYLESS_PROVIDER}",
        "Flower": layout.flower_url and f"{layout.flower_url} (user admin, with the same token)",
        "Providers": ", ".join(provider.name for provider in providers if provider.available),
        "Data": str(settings.data_dir),
    }
    notes = [
        f"{provider.name} is not available: {provider.workers[0].problem}"
        for provider in providers
        if not provider.available and provider.workers
    ]
    if cluster.redis and not cluster.redis.real:
        notes.append(INSTALL_HINT)
    lines = [
        Text.assemble(("\nmidflight is ready.", "bold green"), " Ctrl-C stops it.\n"),
        *(Text.assemble((f"  {name:<11}", "dim"), text) for name, text in rows.items() if text),
        Text(),
        *(Text(note, "yellow") for note in notes),
    ]
    # Unwrapped, so that the link stays whole.
    Console(soft_wrap=True).print(Text("\n").join(lines))


def _providers(cluster: Cluster) -> list[Provider]:
    with suppress(httpx.HTTPError), cluster.http() as http:
        reply = http.get("/v1/providers").raise_for_status()
        return Page[Provider].model_validate_json(reply.content).items
    return []
