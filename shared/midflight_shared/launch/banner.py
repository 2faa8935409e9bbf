"""What `midflight up` prints once the cluster is ready."""

import shlex
import shutil
import sys
from contextlib import suppress

import httpx
from rich.console import Console
from rich.text import Text

from midflight.types import Page, Provider
from midflight_shared.launch.addresses import console_link
from midflight_shared.launch.cluster import Cluster
from midflight_shared.launch.private_redis import INSTALL_HINT
from midflight_shared.rules.providers import KEYLESS_PROVIDER


def print_banner(cluster: Cluster) -> None:
    settings, layout = cluster.settings, cluster.layout
    providers = _providers(cluster)
    rows: dict[str, Text | str | None] = {
        "Console": Text(console_link(layout.url, settings.admin_token_value), "bold cyan"),
        "Chat": f"{own_command()} chat --provider {KEYLESS_PROVIDER}",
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


def own_command() -> str:
    """What to type to run midflight. After `make up`, it is not on PATH."""
    if shutil.which("midflight"):
        return "midflight"
    if sys.argv[0].endswith(".py"):
        return shlex.join([sys.executable, "-m", "midflight"])
    return shlex.quote(sys.argv[0])


def _providers(cluster: Cluster) -> list[Provider]:
    with suppress(httpx.HTTPError), cluster.http() as http:
        reply = http.get("/v1/providers").raise_for_status()
        return Page[Provider].model_validate_json(reply.content).items
    return []
