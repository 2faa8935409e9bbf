"""`midflight demo`: change a session's model, then its provider, and let its replies prove it."""

import json
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.padding import Padding
from rich.text import Text

from midflight import ApiError, Client, MidflightError, SessionClient
from midflight.local import DEFAULT_HOST
from midflight.types import Reconfigured
from midflight_shared.launch.addresses import unused_port
from midflight_shared.launch.banner import own_command
from midflight_shared.launch.cluster import Cluster, Layout, claim
from midflight_shared.rules.providers import BUILT_IN, KEYLESS_PROVIDER
from midflight_shared.settings import load_settings

FIRST_PROMPT = "Hello! Remember that my ship is called Kestrel."
SECOND_PROMPT = "Which model are you now, and what did I tell you?"
THIRD_PROMPT = "You are new here. What do you know of my ship?"
OTHER_PROVIDER = "other-demo"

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
        os.environ["MIDFLIGHT_CONFIG"] = _define_other_provider(Path(folder))
        settings, layout = load_settings(), Layout(DEFAULT_HOST, unused_port())
        with (
            claim(settings.data_dir) as lock,
            Cluster(settings, layout, dict(os.environ), lock) as cluster,
        ):
            cluster.start()
            with Client(layout.url, settings.admin_token_value) as client:
                yield client


def _define_other_provider(folder: Path) -> str:
    """The keyless program once more, so that the two share no conversation. Returns the file."""
    demo = BUILT_IN[KEYLESS_PROVIDER]
    modes = (f'modes.{ours} = "{theirs}"' for ours, theirs in demo.modes.items())
    command = f"command = {json.dumps(demo.command, ensure_ascii=False)}"
    file = folder / "midflight.toml"
    lines = [f"[providers.{OTHER_PROVIDER}]", 'kind = "acp"', command, *modes]
    file.write_text("\n".join(lines), encoding="utf-8")
    return str(file)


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
    reply = _change(session, **change)
    applied = reply.applied if reply else []

    _heading("4. Ask the agent")
    after = _converse(session, SECOND_PROMPT)

    _heading("5. Go on with another provider, as you would from Claude Code to Codex")
    _change(session, provider=OTHER_PROVIDER)
    elsewhere = _converse(session, THIRD_PROMPT)
    moved = [turn.provider for turn in session.turns()][-1] == OTHER_PROVIDER

    switched = small.id in before and large.id in after and small.id not in after
    return {
        f"The agent said {small.id} before the change, and {large.id} after it.": switched,
        "Its running process took the change: no restart.": set(applied) == set(change),
        "It still had the conversation: it quoted the first prompt.": FIRST_PROMPT in after,
        "The impossible change was refused with a reason, not ignored.": refused,
        "Another provider took over, and knew the conversation.": moved
        and FIRST_PROMPT in elsewhere,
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


def _change(session: SessionClient, **patch: str) -> Reconfigured | None:
    """None for a refusal."""
    arguments = ", ".join(f'{key}="{value}"' for key, value in patch.items())
    console.print(f"  session.configure({arguments})", style="cyan")
    try:
        reply = session.configure(patch)
    except ApiError as refusal:
        if refusal.code != "invalid_config":
            raise
        console.print(_indented(Text.assemble(("refused: ", "yellow"), refusal.detail)))
        return None
    for result, keys in (("applied", reply.applied), ("deferred", reply.deferred)):
        if keys:
            console.print(_indented(Text.assemble((f"{result}: ", "green"), ", ".join(keys))))
    return reply


def _indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 4), expand=False)


def _heading(text: str) -> None:
    console.print(f"\n{text}\n", style="bold")
