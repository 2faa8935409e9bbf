"""The commands that run servers."""

import typer


def register(app: typer.Typer) -> None:
    """Add the server commands to `app`."""
