"""The `midflight` command. Commands import what they need as they run, to keep start-up quick."""

import io
import sys
from typing import Annotated

import typer

from midflight.cli import (
    acp,
    admin,
    agents,
    chat,
    config,
    doctor,
    failures,
    files,
    leaving,
    limits,
    login,
    repositories,
    rollout,
    server,
    sessions,
    status,
    usage,
    webhooks,
)
from midflight.cli.output import complain
from midflight.errors import MidflightError, Unreachable

EXIT_UNREACHABLE = 3

app = typer.Typer(
    name="midflight",
    help="Host coding-agent sessions and reconfigure them while they run.",
    epilog="New here? Try `midflight demo`, or `midflight up` and then `midflight chat -p demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (
    server,
    chat,
    acp,
    sessions,
    files,
    repositories,
    config,
    agents,
    rollout,
    status,
    usage,
    doctor,
    admin,
    login,
    failures,
    leaving,
    limits,
    webhooks,
):
    commands.register(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"midflight {version('midflight')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="midflight")
    except MidflightError as error:
        complain(error)
        sys.exit(EXIT_UNREACHABLE if isinstance(error, Unreachable) else 1)
