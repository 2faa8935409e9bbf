"""The commands that run servers. Each imports its server code, so that `--help` loads none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli import options
from midflight.local import DEFAULT_HOST, DEFAULT_PORT

if TYPE_CHECKING:
    from midflight_shared.settings import Settings

DEFAULT_FLOWER_PORT = 5555
PANEL = "Run a cluster"
NO_ROTATION = "No rotation is under way. Only this key is accepted."

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]


def register(app: typer.Typer) -> None:
    """Add the server commands to `app`."""
    for command in (up, demo, api, worker, flower):
        app.command(rich_help_panel=PANEL)(command)
    db = typer.Typer(help="Manage the database.", no_args_is_help=True)
    db.command()(upgrade)
    app.add_typer(db, name="db", rich_help_panel=PANEL)
    secret_key = typer.Typer(help="Rotate MIDFLIGHT_SECRET_KEY.", no_args_is_help=True)
    secret_key.command(context_settings={"allow_extra_args": True})(rotate)
    secret_key.command()(finish)
    secret_key.command()(cancel)
    app.add_typer(secret_key, name="secret-key", rich_help_panel=PANEL)


def up(
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many workers to run.")] = 1,
    flower: Annotated[bool, typer.Option("--flower", help="Run Flower too.")] = False,
    flower_port: Port = DEFAULT_FLOWER_PORT,
    dev: Annotated[
        bool, typer.Option("--dev", help="On SQLite, offer a reset when a migration fails.")
    ] = False,
) -> None:
    """Run a whole cluster on this machine: the API, the console, workers and Redis."""
    from midflight_shared.launch.cluster import Layout
    from midflight_shared.launch.up import run_cluster

    def recover(failure: Exception) -> bool:
        from midflight_api.recovery import serve_recovery

        return serve_recovery(settings, failure, host, port)

    with _one_line_errors():
        settings = _settings()
        layout = Layout(host, port, workers, flower_port if flower else None)
        run_cluster(settings, layout, recover if dev else None)


def demo() -> None:
    """Watch a running agent change model, on a throwaway cluster. Needs no key."""
    from midflight_shared.launch.demo import run_demo

    with _one_line_errors():
        run_demo()


def api(host: Host = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Run one API node."""
    from midflight_api.server import serve

    with _one_line_errors():
        serve(_settings(), host, port)


def worker(
    name: Annotated[str | None, typer.Option(help="The name shown in listings.")] = None,
) -> None:
    """Run one worker. SIGTERM drains it; Ctrl-C stops it now."""
    from midflight_workers.runtime.main import run_worker

    with _one_line_errors():
        run_worker(_settings(), name)


def flower(host: Host = DEFAULT_HOST, port: Port = DEFAULT_FLOWER_PORT) -> None:
    """Run Flower, the job monitor. Sign in as `admin` with the admin token."""
    from midflight_shared.launch.flower import serve_flower

    with _one_line_errors():
        serve_flower(_settings(), host, port)


def upgrade() -> None:
    """Migrate the database. Safe to run from several hosts at once."""
    from midflight_shared.store import migrate

    with _one_line_errors():
        migrate.upgrade(_settings())
    typer.echo("The database is up to date.")


def rotate(context: typer.Context) -> None:
    """Accept a new key beside the old one. It is read from a hidden prompt or standard input."""
    from midflight_shared.operations import key_rotation

    if context.args:
        context.fail("Type the key at the prompt or pipe it in: others can see a command line.")
    if options.stdin().isatty():
        key = typer.prompt("New key", hide_input=True, confirmation_prompt=True, err=True)
    else:
        key = options.read_stdin()
    with _one_line_errors():
        key_rotation.begin(_settings(), key.strip())
    typer.echo(
        "Both keys are accepted now. Put the new one wherever MIDFLIGHT_SECRET_KEY is set, "
        "then run `midflight secret-key finish` with it."
    )


def finish() -> None:
    """Stop accepting the old key. Run it with the new one as MIDFLIGHT_SECRET_KEY."""
    from midflight_shared.operations import key_rotation

    with _one_line_errors():
        finished = key_rotation.finish(_settings())
    typer.echo("Only the new key is accepted now." if finished else NO_ROTATION)


def cancel() -> None:
    """Stop accepting the new key. Run it with the old one as MIDFLIGHT_SECRET_KEY."""
    from midflight_shared.operations import key_rotation

    with _one_line_errors():
        cancelled = key_rotation.cancel(_settings())
    typer.echo("Only the old key is accepted now." if cancelled else NO_ROTATION)


def _settings() -> "Settings":
    from midflight_shared.settings import load_settings

    return load_settings()


@contextmanager
def _one_line_errors() -> Iterator[None]:
    from midflight_shared.errors import StartupError

    try:
        yield
    except StartupError as error:
        typer.echo(f"midflight: {' '.join(str(error).split())}", err=True)
        raise typer.Exit(1) from error
