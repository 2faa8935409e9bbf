"""Arguments that several commands take, and their completion."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal

import typer

from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight import AsyncClient, Client, SessionClient

SESSIONS_PANEL = "Work with sessions"
FLEET_PANEL = "Change many at once"
OPERATE_PANEL = "Operate"


def connect() -> "Client":
    from midflight.client import Client

    return Client()


def group(app: typer.Typer, name: str, panel: str, summary: str) -> typer.Typer:
    commands = typer.Typer(help=summary)
    app.add_typer(commands, name=name, rich_help_panel=panel)
    return commands


def list_by_default(commands: typer.Typer, listing: Callable[..., None]) -> None:
    """Make `midflight things` the same as `midflight things list`, with the same options."""

    @wraps(listing, assigned=())
    def unless_subcommand(context: typer.Context, **options: Any) -> None:
        if context.invoked_subcommand is None:
            listing(**options)
        elif any(options[name] not in (given.default, []) for name, given in own.items()):
            context.fail(f"Put the options after `{context.invoked_subcommand}`.")

    own = signature(listing).parameters
    context = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    unless_subcommand.__annotations__ = {**listing.__annotations__, "context": typer.Context}
    vars(unless_subcommand)["__signature__"] = signature(listing).replace(
        parameters=[context, *own.values()]
    )
    commands.callback(invoke_without_command=True)(unless_subcommand)
    commands.command("list")(listing)


def completing(names: "Callable[[Client, str], Iterable[str]]") -> Callable[[str], list[str]]:
    """Complete from the cluster, and with nothing when it does not answer."""

    def complete(incomplete: str) -> list[str]:
        from midflight.client import Client

        try:
            with Client(timeout=2) as client:
                return [name for name in names(client, incomplete) if name.startswith(incomplete)]
        except MidflightError:
            return []

    return complete


complete_session = completing(
    lambda client, start: (s.id for s in client.sessions(id_prefix=start, order="newest", limit=50))
)
complete_agent = completing(lambda client, _: (agent.name for agent in client.agents()))
complete_provider = completing(lambda client, _: (provider.name for provider in client.providers()))

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="Show at most this many.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and stop.")]
When = Annotated[
    Literal["auto", "now", "next_turn"],
    typer.Option(help="`now` reaches into a running turn; `next_turn` lets it finish first."),
]
SessionId = Annotated[
    str,
    typer.Argument(
        help="An id, its start, or `last` for your newest.", autocompletion=complete_session
    ),
]
Provider = Annotated[
    str | None,
    typer.Option("--provider", "-p", help="A provider's name.", autocompletion=complete_provider),
]
Agent = Annotated[
    str | None,
    typer.Option("--agent", "-a", help="An agent's name.", autocompletion=complete_agent),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", "-l", metavar="KEY=VALUE", help="Repeatable.")
]
Settings = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Config keys. `KEY=null` removes one."),
]


def find_session(client: "Client", start: str) -> "SessionClient":
    start = start.strip()
    if start == "last":
        me = client.me().name
        for session in client.sessions(order="newest", limit=1000):
            if session.created_by == me and session.status != "closed":
                return client.session(session.id)
        raise MidflightError("You have no recent open session.")
    matches = client.sessions(id_prefix=start, limit=2) if start else []
    if len(matches) > 1:
        raise MidflightError(f"Several sessions start with {start!r}. Give more of the id.")
    if not matches:
        raise MidflightError(f"There is no session {start!r}. `midflight sessions` lists them.")
    return client.session(matches[0].id)


def split_pairs(words: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in words or ():
        key, equals, value = word.partition("=")
        key = key.strip()
        if not (key and equals):
            raise typer.BadParameter(f"Write {word!r} as KEY=VALUE.")
        if key in found:
            raise typer.BadParameter(f"{key!r} is given twice.")
        found[key] = value
    return found


def locate_workspace(pairs: dict[str, str], client: "Client | AsyncClient") -> dict[str, str]:
    """For a server on this machine, `.` and `./…` start at the shell's folder."""
    folder = pairs.get("workspace", "")
    if not (client.is_local and folder.partition("/")[0] == "."):
        return pairs
    try:
        return {**pairs, "workspace": os.path.realpath(folder)}
    except FileNotFoundError:
        raise MidflightError("The current folder has been deleted.") from None


def split_list(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]


def decode(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise MidflightError(f"{source} is not UTF-8; save it as UTF-8.") from None


def stdin() -> BinaryIO:
    if sys.stdin is None:
        raise MidflightError("Standard input is closed, so there is nothing to read.")
    return sys.stdin.buffer


def read_stdin() -> str:
    return decode(stdin().read(), "Standard input")
