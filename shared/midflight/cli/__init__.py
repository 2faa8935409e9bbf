"""The `midflight` command."""

import typer

from midflight.cli import server

app = typer.Typer(
    name="midflight",
    help="Host coding-agent sessions and reconfigure them while they run.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
server.register(app)


@app.callback()
def _root() -> None:
    pass


def main() -> None:
    app(prog_name="midflight")
