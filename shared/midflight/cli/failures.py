"""`midflight failures`."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import Part, ago, print_json, print_table, shown

if TYPE_CHECKING:
    from midflight.types.failures import Failure

_LONGEST_DETAIL = 200


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.OPERATE_PANEL)(failures)


def failures(
    agent: options.Agent = None,
    created_by: Annotated[str | None, typer.Option(help="Who created the session.")] = None,
    team: Annotated[str | None, typer.Option(help="The session's team.")] = None,
    hours: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="Only those of the last so many.")
    ] = None,
    limit: options.Limit = 50,
    as_json: Json = False,
) -> None:
    """List the failed turns of every session, newest first."""
    since = datetime.now(UTC) - timedelta(hours=hours) if hours else None
    found = connect().failures(
        agent=agent, created_by=created_by, team=team, since=since, limit=limit
    )
    if as_json:
        return print_json(found)
    headers = ["SESSION", "ENDED", "CREATOR", "TEAM", "COST", "REASON", "DETAIL"]
    return print_table(headers, map(_row, found), empty="No failed turns.")


def _row(turn: "Failure") -> list[Part | None]:
    return [
        turn.session_id,
        ago(turn.ended_at) if turn.ended_at else None,
        turn.created_by,
        turn.team,
        None if turn.cost_usd is None else f"${turn.cost_usd:.4f}",
        turn.reason,
        turn.detail and shown(turn.detail, _LONGEST_DETAIL),
    ]
