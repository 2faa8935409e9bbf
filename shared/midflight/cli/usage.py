"""The `usage` command."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import print_json, print_table, spent

if TYPE_CHECKING:
    from midflight.client.usage import UsageFilters

_GROUPS = "session, agent, model, provider, created_by, team, day or label:KEY"


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.OPERATE_PANEL)(usage)


def usage(
    by: Annotated[str, typer.Option(help=_GROUPS)] = "model",
    since: Annotated[datetime | None, typer.Option(help="In local time.")] = None,
    until: Annotated[datetime | None, typer.Option(help="In local time; not included.")] = None,
    team: Annotated[str | None, typer.Option(help="Only this team's.")] = None,
    created_by: Annotated[str | None, typer.Option(help="Only this person's.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Show tokens and cost."""
    if as_csv and as_json:
        raise typer.BadParameter("Give --csv or --json, not both.")
    only: UsageFilters = {"team": team, "created_by": created_by, "model": model}
    if as_csv:
        sys.stdout.write(connect().export_usage(by, since=since, until=until, **only))
        return None
    rows = connect().usage(by, since=since, until=until, **only)
    if as_json:
        return print_json(rows)
    cells = ([row.key, str(row.turns), spent(row.usage)] for row in rows)
    return print_table(["GROUP", "TURNS", "USAGE"], cells, empty="No turns yet.")
