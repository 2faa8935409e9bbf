"""`midflight demo`: change a running agent's model, and let the agent itself bear witness."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.padding import Padding
from rich.text import Text

from midflight import ApiError, Client, MidflightError, SessionClient
from midflight.local import DEFAULT_HOST
from midflight_shared.launch.addresses import unused_port
from midflight_shared.launch.banner import own_command
from midflight_shared.launch.cluster import Cluster, Layout, claim
from midflight_shared.rules.providers import KEYLESS_PROVIDER
from midflight_shared.settings import load_settings

FIRST_PROMPT = "Hello! Remember that my ship is called Kestrel."
SECOND_PROMPT = "Which model are you now, and what did I tell you?"

console = Console(highlight=False, markup=False)


def run_demo() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the folder is removed
    with ExitStack() as stack:
        with console.status("Starting a throwaway cluster: an API, a worker, Redis and SQLite"):
            client = stack.enter_context(_throwaway_cluster())
        proofs = _perform(client)
    _heading("The proof")
    for claimed, holds in proofs.items():
        console.print(Text.assemble(("  ok  ", "green") if holds else ("  NO  ", "red"), claimed))
    if not all(proofs.values()):
        raise MidflightError("The demo did not prove what it set out to.")
    console.print(f"\nThe cluster is gone. Start one to keep: {own_command()} up", soft_wrap=True)


@contextmanager
def _throwaway_cluster() -> Iterator[Client]:
    # The user's own settings may name a real database.
    for name in [name for name in os.environ if name.upper().startswith("MIDFLIGHT_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="midflight-demo-") as folder:
        os.environ.update(MIDFLIGHT_DATA_DIR=folder, XDG_CACHE_HOME=folder, no_proxy=DEFAULT_HOST)
        settings, layout = load_settings(), Layout(DEFAULT_HOST, unused_port())
        with (
            claim(settings.data_dir) as lock,
            Cluster(settings, layout, dict(os.environ), lock) as cluster,
        ):
            cluster.start()
            with Client(layout.url, settings.admin_token_value) as client:
                yield client


def _perform(client: Client) -> dict[str, bool]:
    """Returns each claim, and whether it held."""
    small, large = client.models(KEYLESS_PROVIDER).items
    effort = large.efforts[-1]
    session = client.create_session(KEYLESS_PROVIDER, config={"model": small.id})

    _heading(f"1. Talk to an agent on {small.id}")
    before = _converse(session, FIRST_PROMPT)

    _heading("2. Ask for something that it cannot do")
    refused = _change(session, effort=effort) is None

    _heading("3. Change its model while its process runs")
    change = {"model": large.id, "effort": effort}
    applied = _change(session, **change) or []

    _heading("4. Ask the agent")
    after = _converse(session, SECOND_PROMPT)

    switched = small.id in before and large.id in after and small.id not in after
    return {
        f"The agent said {small.id} before the change, and {large.id} after it.": switched,
        "Its running process took the change: no restart.": set(applied) == set(change),
        "It still had the conversation: it quoted the first prompt.": FIRST_PROMPT in after,
        "The impossible change was refused with a reason, not ignored.": refused,
    }


def _converse(session: SessionClient, prompt: str) -> str:
    console.print(Text.assemble(("  > ", "bold cyan"), (prompt, "cyan"), "\n"))
    reply = ""
    with Live(console=console, refresh_per_second=20) as live:
        for event in session.stream(prompt):
            reply += event.text
            live.update(_indented(Markdown(reply)))
    if not console.is_terminal:
        console.line()
    if event.data["status"] != "completed":
        raise MidflightError(f"The demo's turn did not complete: {event.data['detail']}")
    return reply


def _change(session: SessionClient, **patch: str) -> list[str] | None:
    """Returns the keys that the live process confirmed, or None for a refusal."""
    arguments = ", ".join(f'{key}="{value}"' for key, value in patch.items())
    console.print(f"  session.configure({arguments})", style="cyan")
    try:
        applied = session.configure(patch).applied
    except ApiError as refusal:
        if refusal.code != "invalid_config":
            raise
        console.print(_indented(Text.assemble(("refused: ", "yellow"), refusal.detail)))
        return None
    console.print(_indented(Text.assemble(("applied: ", "green"), ", ".join(applied))))
    return applied


def _indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 4), expand=False)


def _heading(text: str) -> None:
    console.print(f"\n{text}\n", style="bold")
