"""`midflight offboard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import print_json, say
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight import Client
    from midflight.types import Session
    from midflight.types.leaving import Offboarded


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.OPERATE_PANEL)(offboard)


def offboard(
    name: Annotated[str, typer.Argument(help="As in a session's `created_by`.")],
    export: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save their sessions there.")
    ] = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Erase their sessions, after any export.")
    ] = False,
    as_json: Json = False,
) -> None:
    """End a person's access and stop their work. If it is cut short, run it again."""
    client = connect()
    done = client.offboard(name)
    if not as_json:
        _print(name, done)
    sessions = client.sessions(created_by=name) if export or purge else []
    for session in sessions if export else ():
        assert export
        _export(client, session, export / session.id)
    for session in sessions if purge else ():
        client.session(session.id).close(purge=True)
    ids = [session.id for session in sessions]
    if as_json:
        print_json(
            {**dict(done), "exported": ids if export else [], "purged": ids if purge else []}
        )
    else:
        if export:
            say(f"Sessions saved in {export}: {len(ids)}.")
        if purge:
            say(f"Sessions erased: {len(ids)}.")
    raise typer.Exit(1 if done.not_stopped else 0)


def _print(name: str, done: "Offboarded") -> None:
    signed_out = " They can no longer sign in." if done.signed_out else ""
    say(f"Tokens of {name} revoked: {done.revoked_tokens}.{signed_out}")
    say(f"Open sessions: {done.total}. Queued turns cancelled: {done.cancelled_turns}.")
    if done.paused_rollouts:
        say("Paused, for you to resume or roll back: " + ", ".join(done.paused_rollouts))
    if done.not_stopped:
        say(("Not yet confirmed as stopped: " + ", ".join(done.not_stopped), "yellow"))


def _export(client: "Client", session: "Session", folder: Path) -> None:
    handle = client.session(session.id)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "session.json").write_text(session.model_dump_json(indent=2), "utf-8")
        for name, records in (("turns", handle.turns()), ("events", handle.transcript())):
            with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(f"{record.model_dump_json()}\n" for record in records)
        if session.repository:
            (folder / "diff.json").write_text(handle.diff().model_dump_json(), "utf-8")
    except OSError as error:
        raise MidflightError(f"{folder}: {error.strerror}. Nothing was erased.") from None
